// An error whose message is written for the user. A passing one is worth another try.

export class Problem extends Error {
  constructor(message, { passing = false } = {}) {
    super(message);
    this.passing = passing;
  }
}
