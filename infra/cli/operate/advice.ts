import type { KubeconfigOptions } from "../../../shared/kube/kubeconfig.js";
import { INSTALL } from "../../install/names.js";

/** The flags that select the cluster and the install which a piece of advice is about. */
interface Selected {
  chosenBy: readonly string[];
  installNamespace: string;
}

const shellWord = (text: string): string => (/^[-\w./:@]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

/** The flags by which the user chose a cluster. Advice repeats them, or pasting it would act on another cluster. */
export function clusterFlags({ kubeconfig, context }: KubeconfigOptions): string[] {
  return Object.entries({ kubeconfig, context }).flatMap(([flag, value]) =>
    value ? [`--${flag}`, shellWord(value)] : [],
  );
}

export const kubectlLine = ({ chosenBy }: Selected, args: string): string => ["kubectl", ...chosenBy, args].join(" ");

export function rouseLine({ chosenBy, installNamespace }: Selected, args: string): string {
  const install = installNamespace === INSTALL.namespace ? [] : ["--install-namespace", installNamespace];
  return ["rouse", args, ...chosenBy, ...install].join(" ");
}

export const applyLine = (scope: Selected, printing: string): string =>
  `rouse ${printing} | ${kubectlLine(scope, "apply --server-side --field-manager=rouse -f -")}`;

/** The roles and the description come from the code that `render` loads, so it must be the code that is deployed. */
export const renderAgain = (scope: Selected): string =>
  `from the source that is deployed, and with the install's flags: ${applyLine(scope, "render …")}`;
