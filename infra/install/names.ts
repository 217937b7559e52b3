/** What an install calls its objects. All but the roles are in the install's namespace. */
export const INSTALL = {
  namespace: "rouse-system",
  deployment: "rouse-forwarder",
  lease: "rouse-forwarder",
  configMap: "rouse-install",
  forwarderAccount: "rouse-forwarder",
  functionAccount: "rouse-function",
  functionToken: "rouse-function-token",
  /** The Service through which the API server calls hooks, and the Secret that holds their keys. */
  webhook: "rouse-webhook",
  /** The user creates these two Secrets. Rouse never renders or deletes them. */
  settingsSecret: "rouse-settings",
  relayKeySecret: "rouse-relay-key",
  relayKeyField: "key",
  /** On every object that `rouse uninstall` deletes. Its value is the install's namespace. */
  label: "rouse.dev/install",
} as const;

export const DELIVERIES = ["local", "sqs", "relay"] as const;
export type DeliveryName = (typeof DELIVERIES)[number];
