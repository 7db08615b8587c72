"""Three small tasks for lm-eval, one for each kind of request that it makes."""

import json

CHOICES = [
    ("The capital of France is", ["Paris", "a kind of cheese", "Tokyo"]),
    ("One, two, three, four,", ["five, six, seven", "eleventy", "purple"]),
    ("Water freezes when it gets very", ["cold", "loud and cheerful", "hot"]),
    # Tokens that are parts of characters.
    ("She ordered a coffee in a small", ["café", "咖啡馆", "🦒🦒"]),
]
TEXTS = [
    "def mean(values):\n    return sum(values) / len(values)\n",
    # Longer than WINDOW.
    "The ferry left the harbour at dawn, and by noon the island was a grey line ahead of us. "
    "Nobody on deck spoke much. The cook handed round tea in tin mugs, a dog slept on a coil of "
    "rope, and the mate explained, to anyone who would listen, why the tide turns an hour later "
    "there than on the mainland. We landed at four, in the rain, and walked up to the village.",
]
OPENINGS = ["The three primary colours are", "Monday, Tuesday, Wednesday,"]
WINDOW = 64

TASKS = {
    "choices": {
        "documents": [{"text": text, "choices": choices} for text, choices in CHOICES],
        "output_type": "multiple_choice",
        "doc_to_text": "text",
        "doc_to_choice": "choices",
        "doc_to_target": 0,
        "metric_list": [{"metric": "acc"}],
    },
    "texts": {
        "documents": [{"text": text} for text in TEXTS],
        "output_type": "loglikelihood_rolling",
        "doc_to_text": "",
        "doc_to_target": "text",
        "metric_list": [{"metric": "bits_per_byte"}],
    },
    "openings": {
        "documents": [{"text": text} for text in OPENINGS],
        "output_type": "generate_until",
        "doc_to_text": "text",
        "doc_to_target": "text",
        "generation_kwargs": {"until": ["."], "max_gen_toks": 12, "do_sample": False},
        "metric_list": [{"metric": "exact_match"}],
    },
}


def write_tasks(folder):
    for name, task in TASKS.items():
        config = dict(task)
        data = folder / f"{name}.jsonl"
        data.write_text("".join(json.dumps(each) + "\n" for each in config.pop("documents")))
        config |= {"task": name, "dataset_path": "json", "test_split": "test"}
        config["dataset_kwargs"] = {"data_files": {"test": str(data)}}
        (folder / f"{name}.yaml").write_text(json.dumps(config))


def read_responses(folder, name):
    """From `--log_samples`: the arguments of each of a task's requests, and the response."""
    (path,) = folder.rglob(f"samples_{name}_*.jsonl")
    samples = [json.loads(line) for line in path.read_text().splitlines()]
    return [
        (list(arguments.values()), response)
        for sample in sorted(samples, key=lambda sample: sample["doc_id"])
        for arguments, (response,) in zip(
            sample["arguments"].values(), sample["resps"], strict=True
        )
    ]
