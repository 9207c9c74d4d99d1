"""The textual query-driven mask transformer (Pak et al., ECCV 2024, Fig. 3)."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor, nn

from .context_decoder import ContextDecoder
from .criterion import MaskCriterion, softmax_dice
from .image_encoder import ImageEncoder, ImageFeatures
from .layers import FrozenLinear, copy_sharing_tensors, resize, to_tokens
from .light_head import JointProjection, LightHead
from .network import Network, Normalize
from .pixel_decoder import PixelDecoder, PixelFeatures
from .pyramid import Pyramid
from .regularizers import language_loss, pixel_loss, vision_loss
from .text_encoder import ClassEmbeddings, PromptedClasses, score_map
from .transformer_decoder import Predictions, TransformerDecoder, class_scores


@dataclass(frozen=True, kw_only=True)
class Objective:
    """Eq. 8. A regulariser with weight 0 is not computed."""

    masks: MaskCriterion = field(default_factory=MaskCriterion)
    language_weight: float = 1.0
    vision_language_weight: float = 1.0
    vision_weight: float = 1.0


class Decoded(NamedTuple):
    pyramid: list[Tensor]
    pixels: PixelFeatures
    predictions: Predictions


class MaskHead(nn.Module):
    def __init__(
        self, pyramid: Pyramid, pixel_decoder: PixelDecoder, decoder: TransformerDecoder
    ) -> None:
        super().__init__()
        self.pyramid, self.pixel_decoder, self.decoder = pyramid, pixel_decoder, decoder

    def forward(self, image: ImageFeatures, text: Tensor, *, every_output: bool) -> Decoded:
        pyramid = self.pyramid(image.taps)
        pixels = self.pixel_decoder(pyramid, text)
        return Decoded(pyramid, pixels, self.decoder(text, pixels, every_output=every_output))


class Tqdm(Network):
    """Without a `head`, the score map is the prediction: the encoder-only model of Appendix B."""

    def __init__(
        self,
        *,
        normalize: Normalize,
        encoder: ImageEncoder,
        classes: PromptedClasses | ClassEmbeddings,
        context_decoder: ContextDecoder | None,
        head: MaskHead | LightHead | None,
        objective: Objective,
        projection: JointProjection | None = None,
        temperature: float = 0.07,
    ) -> None:
        super().__init__()
        self.normalize, self.encoder, self.classes = normalize, encoder, classes
        self.projection, self.context_decoder, self.head = projection, context_decoder, head
        self.objective, self.temperature = objective, temperature
        # A list keeps the frozen copy out of the state dict, and out of reach of train().
        self._initial_encoder: list[ImageEncoder] = []

    def encode(self, images: Tensor) -> tuple[ImageFeatures, Tensor]:
        """The image's features and the class embeddings t, (B, K, C)."""
        image = self.encoder(self.normalize(images))
        if self.projection is not None:
            image = image._replace(dense=self.projection(image.taps))
        text = self.classes().expand(images.shape[0], -1, -1)
        if self.context_decoder is not None:
            tokens = to_tokens(image.dense)
            if self.projection is None:  # otherwise the class token is in another space
                tokens = torch.cat([image.class_token[:, None], tokens], 1)
            text = self.context_decoder(text, tokens)
        return image, text

    def forward(self, images: Tensor) -> Tensor:
        image, text = self.encode(images)
        if isinstance(self.head, MaskHead):
            return class_scores(self.head(image, text, every_output=False).predictions)
        logits = self._score_logits(image, text)
        return logits if self.head is None else self.head(image.taps, text, logits)

    def _score_logits(self, image: ImageFeatures, text: Tensor) -> Tensor:
        return score_map(text, image.dense) / self.temperature

    def losses(self, images: Tensor, labels: Tensor) -> dict[str, Tensor]:
        objective = self.objective
        if objective.vision_weight:  # first, while no activations are held
            if not self._initial_encoder:
                self.start_training()
            with torch.no_grad():
                initial_token = self._initial_encoder[0](self.normalize(images)).class_token
        image, text = self.encode(images)
        logits = self._score_logits(image, text)
        losses = self._head_losses(image, text, logits, labels)
        with torch.autocast(images.device.type, enabled=False):
            if weight := objective.language_weight:
                assert isinstance(self.classes, PromptedClasses)
                losses["loss_language"] = weight * language_loss(text, self.classes.templated())
            if weight := objective.vision_language_weight:
                losses["loss_vision_language"] = weight * pixel_loss(logits, labels)
            if weight := objective.vision_weight:
                losses["loss_vision"] = weight * vision_loss(image.class_token, initial_token)
        return losses

    def _head_losses(
        self, image: ImageFeatures, text: Tensor, logits: Tensor, labels: Tensor
    ) -> dict[str, Tensor]:
        criterion, in_fp32 = self.objective.masks, torch.autocast(labels.device.type, enabled=False)
        if self.head is None:
            return {}
        if isinstance(self.head, MaskHead):
            predictions = self.head(image, text, every_output=True).predictions
            with in_fp32:
                return {name: terms.sum() for name, terms in criterion(predictions, labels).items()}
        masks = resize(self.head(image.taps, text, logits).contiguous(), labels.shape[-2:])
        with in_fp32:
            return {
                "loss_mask": criterion.mask_weight * pixel_loss(masks, labels),
                "loss_dice": criterion.dice_weight * softmax_dice(masks, labels),
            }

    def is_pretrained(self, parameter_name: str) -> bool:
        # The released code keeps the necks in its backbone, although they start from scratch.
        return parameter_name.startswith("encoder.") or "neck." in parameter_name

    def start_training(self, dtype: torch.dtype = torch.float32) -> None:
        for module in self.modules():
            if type(module) is nn.Linear and not module.weight.requires_grad:
                module.__class__ = FrozenLinear
        if self.objective.vision_weight:
            initial = copy_sharing_tensors(self.encoder, frozen_only=True).eval()
            for module in initial.modules():  # in the format that autocast would convert them to
                if isinstance(module, nn.Linear) and module.weight.requires_grad:
                    module.weight.data = module.weight.data.to(dtype)
            self._initial_encoder = [initial.requires_grad_(False)]

    def training_state(self) -> dict[str, Tensor]:
        trained = {name for name, p in self.encoder.named_parameters() if p.requires_grad}
        return {
            name: tensor
            for initial in self._initial_encoder
            for name, tensor in initial.state_dict().items()
            if name in trained
        }
