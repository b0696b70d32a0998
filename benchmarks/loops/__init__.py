"""Measures how often the loop detector is right, beside five others.

No label comes from a person or from our detector. There are three kinds of text:

- Real loops are texts that reached the token limit while at least their last half only repeated,
  with all numbers taken as equal. Of the 131 in the test half, 63 are from six of our own briefly
  trained models, 16 from GPT-2 and 7 from SmolLM2-135M-Instruct. The other 45 are from four models
  with 2 layers of width 64, whose texts also count if seven in ten word pairs of their second half
  occurred before. Loops that end by themselves, or begin late, are not among them.
- Synthetic loops are made by rule, with prose before and after (invented.py).
- Normal texts are passages of the corpora and of the machine's own code, data, manuals and logs
  (found.py), so they differ between machines. With them are sampled texts from our models, and
  synthetic songs, tables and subtitles.

The texts are split in two by file, prompt or seed, and the thresholds were tuned on one half.
vLLM's rule has no defaults, so it gets the settings that find the most real loops in that half
with under 0.5 % of false alarms. llm-degen-guard runs with its defaults. mimo-stable is made for an
agent's messages, so it gets lines and sentences, in its `instant` mode.
"""
