"""Bring one of NLDS's tars back from tape."""

import hashlib

from longhold.catalog import recalls
from longhold.packio.recall_requests import ASK_AGAIN_AFTER, forgetting_on_error
from longhold.repository import Repository
from longhold.stores.nlds import NldsStorage, NotReadable
from longhold.util.clock import latest_present, now
from longhold.util.names import show


def recall_tar(repo: Repository, storage: NldsStorage, tar: str, may_wait: bool) -> bool:
    """Return whether the tar is online. If it is not, ask for it, unless somebody has just done so."""
    tape, key = storage.tape_of(tar), hashlib.sha256(tar.encode()).hexdigest()
    if not (is_ready := tape.is_ready(tar)) and not may_wait:
        raise NotReadable(f"the tar {show(tar)} was not recalled from tape in time")
    with repo.catalog.writing() as tx:
        if is_ready:
            recalls.forget_recall(tx, recalls.NLDS_TAPE, key)
            return True
        is_new = recalls.claim_recall(tx, recalls.NLDS_TAPE, key, now() - ASK_AGAIN_AFTER, latest_present())
    with forgetting_on_error(repo, recalls.NLDS_TAPE, [key]):
        if is_new:
            tape.recall([tar])
        elif reason := tape.failed_recalls([tar]).get(tar):
            raise NotReadable(f"the tar {show(tar)} could not be recalled from tape: {reason}")
    return False
