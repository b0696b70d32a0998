"""Suggests what to type when a user gives a command or flag from nanoGPT or transformers."""

from tokenwheel.decoding.rules.sampling import Sampling

COMMANDS = {"sample": "generate", "evaluate": "eval", "finetune": "train --from MODEL"}
AUTOMATIC = "Leave it out, because tokenwheel chooses this itself."
AS_STRATEGY = "`compare` takes decoding settings as strategies, one for each row of its table."
# Each key is a piece of advice, and its value lists the other programs' flags that get it.
TRAINING = {
    "Give --steps.": "max_iters max_steps",
    "Give --context.": "block_size n_positions max_position_embeddings",
    "Give --width.": "n_embd hidden_size",
    "Give --layers.": "n_layer num_hidden_layers",
    "Give --hidden.": "intermediate_size",
    "Give --pieces.": "vocab_size",
    "Give --batch.": "batch_size per_device_train_batch_size",
    "Give --accumulate.": "gradient_accumulation_steps",
    "Give --learning-rate.": "lr",
    "Give --max-passes.": "epochs num_train_epochs",
    "Give --out.": "out_dir output_dir",
    "Give --validation.": "validation_file",
    "Give --overwrite.": "overwrite_output_dir",
    "Give --resume.": "resume_from_checkpoint",
    "Give --from MODEL or --resume.": "init_from",
    "Give --from.": "model_name_or_path",
    "Give the file's name, with no flag.": "dataset data train_file",
    "Give --width. A model has one head for each 32 of its width.": "n_head num_attention_heads",
    AUTOMATIC: "compile dtype eval_interval eval_iters log_interval warmup_iters lr_decay_iters",
}
GENERATION = {
    "Give --prompt.": "start",
    "Give --samples.": "num_samples num_return_sequences",
    "Give --max-new-tokens.": "max_length max_tokens length",
    "Give --stop.": "stop_strings stop_token",
    "Give the model's folder or name, with no flag.": "out_dir init_from model model_name_or_path",
    "Sampling is the default. To turn it off, give --greedy.": "do_sample",
    AUTOMATIC: "compile dtype",
}
FLAGS = {"train": TRAINING, "generate": GENERATION, "compare": GENERATION}


def advice_on_flag(command: str, flag: str, arguments: list[str]) -> str | None:
    """Says what to type in place of a flag that this command lacks, if that is known."""
    name = flag.lstrip("-").replace("-", "_")
    if command == "compare" and name in ("greedy", "do_sample"):
        return f"{AS_STRATEGY} Give --strategy greedy."
    if command == "compare" and name in Sampling.model_fields:
        is_switch = Sampling.model_fields[name].annotation is bool
        spec = f"greedy,{name}" if is_switch else f"{name}={_value_of(flag, arguments)}"
        return f"{AS_STRATEGY} Give --strategy {spec}."
    for advice, their_names in FLAGS.get(command, {}).items():
        if name in their_names.split():
            return advice
    return None


def _value_of(flag: str, arguments: list[str]) -> str:
    for word, following in zip(arguments, [*arguments[1:], "-"], strict=True):
        typed, _, joined = word.partition("=")
        if typed.replace("_", "-") == flag and (joined or not following.startswith("-")):
            return joined or following
    return "VALUE"
