/** The type of the condition that tells whether a controller acts on a primary's spec. */
export const SPEC_ACCEPTED = "SpecAccepted";
