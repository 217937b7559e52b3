// Types with which the compiler refuses a mistake in our words.

/**
 * `Allowed` while `Problem` is `never`. Otherwise it is that sentence, and so the compiler's error quotes it.
 *
 * In a generic function `Problem` cannot be worked out. The compiler then takes the index to be `string`, and asks only
 * for an `Allowed`, where a plain conditional type would refuse every value.
 */
export type Unless<Problem extends string, Allowed> = (Record<string, Allowed> & {
  problem: Problem;
})[[Problem] extends [never] ? string : "problem"];

/**
 * `Unless` for a parameter from which `Given` is inferred. That happens through the first branch, which is also the
 * one that counts when the compiler compares two signatures.
 */
export type Checked<Given, Allowed, Problem extends string> = unknown extends Given
  ? Given
  : Unless<Problem, Given & Allowed>;

/**
 * `Checking` in a call, and `Plain` where `Parameters` or `ReturnType` takes the signature apart. `Called` is a type
 * parameter with the default `true`. A call has nothing to infer it from and takes the default, whereas those two take
 * it to be `unknown`. Without this they would give the sentence for a wrong argument.
 */
export type InCall<Called, Checking, Plain> = [Called] extends [true] ? Checking : Plain;
