"""Detects duplicate photos within one team, or among citizens' reports."""

from ml.media.perceptual_hash import MAX_HAMMING_DISTANCE, list_neighbor_segments, split_hash
from webapp.submissions.models import Likeness, Media, Submission

_MAX_CANDIDATES = 2000


def find_exact_duplicate(submission: Submission, sha256: str) -> Submission | None:
    """Return a submission of the same team whose file has the digest `sha256`, or None."""
    # With a team filter in the query, SQLite would scan all of the team's submissions.
    copies = Media.objects.filter(sha256=sha256).select_related("submission")[:_MAX_CANDIDATES]
    return next((media.submission for media in copies if media.submission.team_id == submission.team_id), None)


def store_perceptual_hash(submission: Submission, perceptual_hash: int) -> None:
    """Index the submission's 64-bit `perceptual_hash`, and set `twin` if its team has a near duplicate."""
    if submission.twin_id or Likeness.objects.filter(submission=submission).exists():
        return
    candidates = Likeness.objects.filter(quarter__in=list_neighbor_segments(perceptual_hash))
    for other_pk, team_pk, other_hash in candidates.values_list("submission", "submission__team", "whole")[
        :_MAX_CANDIDATES
    ]:
        if (
            team_pk == submission.team_id
            and (int(other_hash, 16) ^ perceptual_hash).bit_count() <= MAX_HAMMING_DISTANCE
        ):
            Submission.objects.filter(pk=submission.pk).update(twin=other_pk)
            break
    Likeness.objects.bulk_create(
        Likeness(submission=submission, quarter=segment, whole=f"{perceptual_hash:x}")
        for segment in split_hash(perceptual_hash)
    )
