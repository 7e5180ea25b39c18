"""TRL's real GRPO trainer on a tiny random model. It downloads nothing, and a run takes under a second."""

from types import SimpleNamespace

import pytest

WORDS = ["yes", "no", "because", "so", "if", "four", "five", "exit"]
_TEMPLATE = "{% for message in messages %}{{ message.role }} {{ message.content }} {% endfor %}assistant "


def words_of(completion):
    return (completion if isinstance(completion, str) else completion[-1]["content"]).split()


def correct(completions, answer, **_):
    return [float(expected in words_of(completion)) for completion, expected in zip(completions, answer, strict=True)]


def explains(completions, **_):
    return [sum(word in ("because", "so", "if") for word in words_of(completion)) / 3 for completion in completions]


def questions(count, *, topic="question", chat=False):
    """Rows for a data set. The `answer` is a word that the model can say."""
    texts = [f"{topic} {number}" for number in range(count)]
    return [{"prompt": [{"role": "user", "content": text}] if chat else text, "answer": "four"} for text in texts]


def make_trainer(folder, reward_funcs=(correct, explains), *, train=None, held_out=None, **config):
    """Not yet trained. By default it takes 4 steps of 2 groups of 4 rollouts, logs each, and saves after every second.

    `train` and `held_out` are lists of rows, and `config` overrides the fields of `GRPOConfig`.
    """
    trl = pytest.importorskip("trl")
    import accelerate.utils.memory
    import datasets
    import transformers

    # It looks for cycles among all of pytest's objects, which takes longer than the training.
    accelerate.utils.memory.gc = SimpleNamespace(collect=lambda: 0)
    transformers.set_seed(0)
    tokenizer = _tokenizer()
    ends = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    size = {"vocab_size": len(tokenizer), "n_positions": 64, "n_embd": 8, "n_layer": 1, "n_head": 1}
    defaults = {
        "max_steps": 4, "per_device_train_batch_size": 8, "per_device_eval_batch_size": 4, "num_generations": 4,
        "max_completion_length": 6, "logging_steps": 1, "save_steps": 2, "log_completions": True,
        "num_completions_to_print": 0, "report_to": "none", "disable_tqdm": True, "use_cpu": True, "bf16": False,
        "activation_checkpointing": False,
    }  # fmt: skip
    return trl.GRPOTrainer(
        model=transformers.GPT2LMHeadModel(transformers.GPT2Config(**size, **ends)),
        processing_class=tokenizer,
        reward_funcs=list(reward_funcs),
        args=trl.GRPOConfig(output_dir=str(folder), **{**defaults, **config}),
        train_dataset=datasets.Dataset.from_list(train or questions(64)),
        eval_dataset=held_out and datasets.Dataset.from_list(held_out),
    )


def _tokenizer():
    import tokenizers
    import transformers

    vocabulary = {word: number for number, word in enumerate(["<pad>", "<end>", "<unknown>", *WORDS])}
    words = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, unk_token="<unknown>"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=words, pad_token="<pad>", eos_token="<end>", unk_token="<unknown>", chat_template=_TEMPLATE
    )
