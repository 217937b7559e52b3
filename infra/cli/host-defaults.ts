import { getDefaultAutoSelectFamilyAttemptTimeout, setDefaultAutoSelectFamilyAttemptTimeout } from "node:net";
import { homedir } from "node:os";
import { CONNECT_ATTEMPT_MS } from "../../shared/runtime/http.js";

/** Changes the defaults of Node that fail on some hosts. They are process-wide, so the AWS SDK's clients follow them. */
export function setHostDefaults(): void {
  setDefaultAutoSelectFamilyAttemptTimeout(Math.max(CONNECT_ATTEMPT_MS, getDefaultAutoSelectFamilyAttemptTimeout()));
  try {
    homedir();
  } catch {
    // A pod's user may have neither HOME nor an entry in /etc/passwd. Looking for ~/.kube or ~/.aws would then throw.
    process.env.HOME = "/";
  }
}
