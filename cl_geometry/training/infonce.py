"""The weighted InfoNCE loss of one batch."""

import torch
from torch import Tensor

from cl_geometry.core.similarity import Similarity
from cl_geometry.core.weights.schemes import Scheme


def batch_loss(
    z: Tensor, features: Tensor, scheme: Scheme, similarity: Similarity
) -> tuple[Tensor, Tensor]:
    """The loss of rows ``z`` whose labels have these features, and the number of anchors."""
    with torch.autocast(z.device.type, enabled=False):  # half precision cannot hold cos / τ
        z = z.to(torch.promote_types(z.dtype, torch.float32))
        if similarity.spherical:
            lengths = torch.linalg.vector_norm(z, dim=1, keepdim=True)
            z = z / torch.where(lengths == 0, 1, lengths)  # a zero row has cosines of 0
            logits = z @ z.T / similarity.temperature
        else:
            z = z - z.mean(dim=0)
            logits = (2 * z @ z.T - z.square().sum(dim=1)) / similarity.temperature

        itself = torch.eye(len(z), dtype=torch.bool, device=z.device)
        features = features.to(z.dtype)
        log_weights = scheme.log_weights(features, features).masked_fill(itself, -torch.inf)
        anchors = (log_weights > -torch.inf).any(dim=1).sum()
        target = log_weights.softmax(dim=1).nan_to_num()  # a row with no positives adds nothing
        log_q = logits.masked_fill(itself, torch.finfo(z.dtype).min).log_softmax(dim=1)
        return -(target * log_q.masked_fill(itself, 0)).sum() / anchors.clamp(min=1), anchors
