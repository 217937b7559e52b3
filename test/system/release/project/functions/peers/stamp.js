// The tests overwrite this in the copy that the current code builds. The two functions then differ in their epoch, as
// after any real deploy, and a status shows which of them ran.
export const STAMP = "old";
