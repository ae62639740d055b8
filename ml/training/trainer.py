"""Trains a model on examples that are generated on the fly."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from ml.runtime.model_loading import WEIGHTS_FILE, DeviceConfig, fetch_model
from ml.runtime.weights import save_weights
from ml.training.checkpoint import Checkpoint
from ml.training.muon import Muon
from ml.training.parallel import limit_to_one_thread
from ml.training.random_sampler import RandomSampler

logger = logging.getLogger(__name__)

Example = dict[str, np.ndarray]
Batch = dict[str, Tensor]
RESNET = "timm/resnet18.a1_in1k"
STEPS_PER_CHECKPOINT = 250
_WARM_UP_STEPS = 100

_SHUFFLE_BUFFER_SIZE = 3000
_MIN_MUON_PARAMETER_COUNT = 12_000
_RESNET_LAYER_NAMES = ("conv1", "bn1", "relu", "maxpool", "layer1", "layer2", "layer3")


@dataclass(frozen=True)
class TrainingConfig:
    """The data generator, loss function and hyperparameters of a training run."""

    generate_examples: Callable[[RandomSampler], list[Example]]  # several per scene, as rendering dominates the cost
    compute_losses: Callable[[nn.Module, Batch], dict[str, Tensor]]
    seed: int
    step_count: int
    batch_size: int
    learning_rate: float
    metadata: dict[str, str] | None = None  # stored with the weights


def load_imagenet_weights(resnet: nn.Module) -> None:
    """Load pretrained weights into `resnet`, a Sequential of the first layers of a ResNet-18."""
    pretrained, names = (
        load_file(fetch_model(RESNET) / WEIGHTS_FILE),
        (name.partition(".") for name in resnet.state_dict()),
    )
    resnet.load_state_dict(
        {f"{index}.{suffix}": pretrained[f"{_RESNET_LAYER_NAMES[int(index)]}.{suffix}"] for index, _, suffix in names}
    )


def freeze_first_layers(resnet: nn.Module) -> None:
    """Freeze the layers before layer2: generated scenes cannot teach their features of real surfaces."""
    for layer in list(resnet.children())[: _RESNET_LAYER_NAMES.index("layer2")]:
        layer.requires_grad_(False)


def train_on_stream(
    model: nn.Module, config: TrainingConfig, output_path: Path, device_config: DeviceConfig, processes: int
) -> None:
    """Train `model`, resuming from a checkpoint if one exists, and save its moving average to `output_path`.

    `processes` is the number of data loader workers; 0 generates examples in this process. `output_path` is rewritten
    at each checkpoint.
    """
    model.to(device_config.device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    uses_muon = {
        parameter: parameter.ndim == 4 and parameter.numel() > _MIN_MUON_PARAMETER_COUNT for parameter in trainable
    }
    optimizers = (
        Muon((parameter for parameter in trainable if uses_muon[parameter]), config.learning_rate),
        torch.optim.AdamW(
            [parameter for parameter in trainable if not uses_muon[parameter]],
            config.learning_rate,
            weight_decay=0,
            fused=True,
        ),
    )

    def get_learning_rate_factor(step: int) -> float:
        return min((step + 1) / min(_WARM_UP_STEPS, config.step_count / 10), 1 - step / (config.step_count + 1))

    schedulers = [torch.optim.lr_scheduler.LambdaLR(optimizer, get_learning_rate_factor) for optimizer in optimizers]
    ema_model = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(0.97), use_buffers=True)
    checkpoint = Checkpoint(output_path, config.seed, (model, ema_model, *optimizers, *schedulers))
    checkpoint.restore_state()
    first_step, mean_losses = schedulers[0].last_epoch, defaultdict[str, float](float)
    loader = DataLoader(
        _ExampleStream(config, first_step), config.batch_size, num_workers=processes, worker_init_fn=limit_to_one_thread
    )
    for step, batch in zip(range(first_step + 1, config.step_count + 1), loader, strict=False):
        with device_config.autocast():
            losses = config.compute_losses(
                model, {name: values.to(device_config.device) for name, values in batch.items()}
            )
        model.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        nn.utils.clip_grad_norm_(trainable, 2, foreach=True)
        for optimizer, scheduler in zip(optimizers, schedulers, strict=True):
            optimizer.step()
            scheduler.step()
        for name, loss in losses.items():
            mean_losses[name] += loss.item() / STEPS_PER_CHECKPOINT
        if step % min(config.step_count // 250 + 1, 10) == 0 or step == config.step_count:
            ema_model.update_parameters(model)  # more often in a short run, so that the initial weights decay
        if step % STEPS_PER_CHECKPOINT == 0:
            logger.info(
                "Step %d of %d: %s",
                step,
                config.step_count,
                ", ".join(f"{name} {value:.3f}" for name, value in mean_losses.items()),
            )
            mean_losses.clear()
            checkpoint.save()
            save_weights(ema_model.module, output_path, config.metadata)
    save_weights(ema_model.module, output_path, config.metadata)
    checkpoint.delete()


class _ExampleStream(IterableDataset[Example]):
    """An endless, shuffled stream of examples, seeded by the run's seed, first step and worker ID."""

    def __init__(self, config: TrainingConfig, first_step: int) -> None:
        self._config, self._first_step = config, first_step

    def __iter__(self) -> Iterator[Example]:
        """Yield shuffled examples indefinitely, seeded by the configured seed, the first step and the worker ID."""
        worker = get_worker_info()
        sampler, buffer = RandomSampler(self._config.seed, self._first_step, worker.id if worker else 0), []
        example_count = 0
        for scene_index in count():
            buffer += (examples := self._config.generate_examples(sampler))
            example_count += len(examples)
            # The shuffle buffer grows during training.
            while len(buffer) > min(scene_index * 2, example_count // 2, _SHUFFLE_BUFFER_SIZE):
                yield buffer.pop(sampler.randint(0, len(buffer) - 1))
