"""Trains three tiny targets and a drafter of each kind, and records what the drafters compute.

Takes about five minutes on one core. Training amplifies rounding, so another CPU or another torch
gives other weights, with expected values to match.
"""

import argparse
import functools

import torch
from drafters_expected import K, acceptance_record, logit_record
from drafters_language import sample_texts
from drafters_layouts import CHECKPOINTS, Checkpoint
from drafters_targets import ROOT, Target, Trace, write_dense, write_gemma, write_hybrid
from drafters_training import LONGEST, fit, initialise, randomise
from tiny_models import write_json
from torch import Tensor

TRAINING_TEXTS = 192

load_target = functools.cache(Target)


@functools.cache
def training_trace(target: Target) -> Trace:
    with torch.random.fork_rng():
        torch.manual_seed(sum(target.name.encode()))
        return target.trace(sample_texts(TRAINING_TEXTS, LONGEST))


def train(name: str, checkpoint: Checkpoint, targets: list[Target]) -> None:
    """Trains on the features of all the targets at once; they share embedding and head."""
    network = checkpoint.network
    traces = [training_trace(target) for target in targets]
    tokens = torch.cat([trace.tokens for trace in traces])
    features = torch.cat([trace.features(network.boundaries) for trace in traces])
    initialise(network)
    network.prepare_training()
    if network.lm_head is not None:
        network.lm_head.weight.data = targets[0].head[network.vocabulary]

    def loss(count: int, length: int) -> Tensor:
        texts = torch.randint(len(tokens), (count,))
        return network.loss(targets[0], tokens[texts, :length], features[texts, :length])

    fit(name, network, loss, checkpoint.steps)


def write_drafter(name: str) -> None:
    checkpoint = CHECKPOINTS[name]()
    network = checkpoint.network
    targets = [load_target(target) for target in checkpoint.targets]
    torch.manual_seed(sum(name.encode()))
    trained = checkpoint.steps > 0
    if trained:
        train(name, checkpoint, targets)
    network.requires_grad_(False)
    if not trained:
        randomise(network)
    for parameter in network.parameters():
        parameter.copy_(parameter.bfloat16())
    checkpoint.save(name)

    expected = logit_record(network, targets[0], trained)
    print(f"{name}: least margin {expected['least_margin']}")
    if trained:
        expected["acceptance"] = {}
        for target in targets:
            record = expected["acceptance"][target.name] = acceptance_record(network, target)
            print(f"{name} on {target.name}: mean length {record['mean_length']}")
            assert 2.5 < record["mean_length"] < K
    write_json(ROOT / name / "expected.json", expected, indent=None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=CHECKPOINTS,
        help="keep the saved targets and write these drafters (hybrid is its MTP head)",
    )
    only = parser.parse_args().only
    torch.set_num_threads(1)
    if not only:
        write_dense()
        write_hybrid()
        write_gemma()
    for name in only or CHECKPOINTS:
        torch.manual_seed(0)
        write_drafter(name)


if __name__ == "__main__":
    main()
