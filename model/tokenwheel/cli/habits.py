"""Names that people bring from nanoGPT and transformers, and what to type here instead."""

from tokenwheel.decoding.rules.sampling import Sampling

COMMANDS = {"sample": "generate", "evaluate": "eval", "finetune": "train --from MODEL"}
AUTOMATIC = "no such flag, since tokenwheel chooses this itself"
# For each flag of ours, the other programs' names for it.
TRAINING = {
    "--steps": "max_iters max_steps",
    "--context": "block_size n_positions max_position_embeddings",
    "--width": "n_embd hidden_size",
    "--layers": "n_layer num_hidden_layers",
    "--hidden": "intermediate_size",
    "--pieces": "vocab_size",
    "--batch": "batch_size per_device_train_batch_size",
    "--accumulate": "gradient_accumulation_steps",
    "--learning-rate": "lr",
    "--max-passes": "epochs num_train_epochs",
    "--out": "out_dir output_dir",
    "--validation": "validation_file",
    "--overwrite": "overwrite_output_dir",
    "--resume": "resume_from_checkpoint",
    "--from MODEL or --resume": "init_from",
    "--from": "model_name_or_path",
    "the file's name, with no flag": "dataset data train_file",
    "--width instead, since there is one head for each 32 of it": "n_head num_attention_heads",
    AUTOMATIC: "compile dtype eval_interval eval_iters log_interval warmup_iters lr_decay_iters",
}
GENERATION = {
    "--prompt": "start",
    "--samples": "num_samples num_return_sequences",
    "--max-new-tokens": "max_length max_tokens length",
    "--stop": "stop_strings stop_token",
    "the model's folder or name, with no flag": "out_dir init_from model model_name_or_path",
    "no flag to sample, or --greedy not to": "do_sample",
    AUTOMATIC: "compile dtype",
}
FLAGS = {"train": TRAINING, "generate": GENERATION, "compare": GENERATION}


def advice_on_flag(command: str, flag: str, arguments: list[str]) -> str | None:
    """Says what to type in place of a flag that this command lacks, if that is known."""
    name = flag.lstrip("-").replace("-", "_")
    if command == "compare" and name in ("greedy", "do_sample"):
        return "Here each setting is a row of the table. Give --strategy greedy."
    if command == "compare" and name in Sampling.model_fields:
        is_switch = Sampling.model_fields[name].annotation is bool
        spec = f"greedy,{name}" if is_switch else f"{name}={_value_of(flag, arguments)}"
        return f"Here each setting is a row of the table. Give --strategy {spec}."
    for ours, theirs in FLAGS.get(command, {}).items():
        if name in theirs.split():
            return f"Give {ours}."
    return None


def _value_of(flag: str, arguments: list[str]) -> str:
    for word, following in zip(arguments, [*arguments[1:], "-"], strict=True):
        typed, _, joined = word.partition("=")
        if typed.replace("_", "-") == flag and (joined or not following.startswith("-")):
            return joined or following
    return "VALUE"
