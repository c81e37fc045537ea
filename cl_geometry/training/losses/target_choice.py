"""Choose the fastest target that serves a batch's weights and the pairs that it leaves out."""

from torch import Tensor

from cl_geometry.training.losses import left_out, targets, tower_targets
from cl_geometry.training.losses.batch import Batch
from cl_geometry.training.losses.layout import Share
from cl_geometry.training.losses.log_weights import BetweenTowers, LogWeights, Pairing, class_labels
from cl_geometry.training.losses.memory import TileCache
from cl_geometry.training.losses.relevance import Relevance, relevance_of
from cl_geometry.training.losses.targets import Groups, Target
from cl_geometry.training.losses.tiles import Tile


def target_of(
    batch: Batch,
    weights: LogWeights | Pairing,
    tiles: list[Tile],
    like: Tensor,
    cache: TileCache,
    share: Share | None,
) -> Target:
    """``like`` has the batch's rows. Bad input makes the entropies NaN, so that nothing waits."""
    layout, (present, within, exclude, log_q) = batch.layout(), batch.rivalry
    reasons: list[left_out.LeftOut] = []
    groups, faults = (None, []) if within is None else _joint_groups(within, like, present)
    if present is not None:
        reasons.append(left_out.Absent(present, layout, like))
    if groups is not None:
        reasons.append(left_out.OtherGroups(groups, present))
    if exclude is not None:
        reasons.append(left_out.Excluded(exclude, layout, share, like))
    if log_q is not None:
        faults.append((log_q * 0).sum())

    def balanced(has_weight: Tensor) -> Tensor:
        is_paired = isinstance(weights, Pairing)
        return layout.balanced(has_weight * layout.paired(like) if is_paired else has_weight, share)

    def tiled(own: LogWeights) -> Target:
        kept = left_out.Among(own, reasons) if reasons else own
        return targets.TiledTarget(kept, tiles, like, cache, balanced)

    if isinstance(weights, Pairing):
        partners, ids = tower_targets.Partners(layout, like), weights.ids_on(like)
        positives: Relevance = partners if ids is None else relevance_of(ids, layout, like)
        if weights.masked and ids is not None:
            reasons.append(tower_targets.Duplicates(positives, partners))
            faults += [positives.counts * 0] if ids.is_floating_point() else []
            positives = partners
        if exclude is not None:
            target = tiled(tower_targets.RelevantWeights(positives))
        elif positives is partners:
            target = tower_targets.PartnerTarget(partners, layout.paired(like))
        else:
            target = tower_targets.RelevantTarget(
                positives, layout.paired(like), batch.bias is not None
            )
    elif batch.bias is not None:
        target = tower_targets.SigmoidTarget(weights, like)
    elif classes := weights.classes():
        target = targets.ClassTarget(*classes, like, present, groups)
    else:
        target = tiled(weights)

    if isinstance(weights, BetweenTowers) and weights.weights.left_out is not None:
        reasons = [left_out.LeftOutOfWeights(weights)]  # Their weights are zero already.
    for fault in faults:
        target.entropies += fault
    if not reasons and log_q is None:
        return target
    return left_out.Narrowed(target, reasons, layout, log_q)


def _joint_groups(
    within: Tensor, like: Tensor, present: Tensor | None
) -> tuple[Groups, list[Tensor]]:
    """Group the rows whose labels all agree. Also return a NaN for any row with a NaN label."""
    labels = class_labels(within, like, "within")
    groups, *others = (Groups(column.contiguous(), like, present) for column in labels.T)
    for other in others:
        groups = Groups(groups.codes * len(labels) + other.codes, like, present)
    is_float = labels.is_floating_point()
    return groups, [labels.clamp(0, 0).sum(dim=1).to(like.dtype)] if is_float else []
