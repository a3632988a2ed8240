"""Names a failing case: general rules give its signature, and the catalogue may know that under another."""

from dataclasses import replace

from .cases.reproducer import Reproducer
from .finding import Name
from .known_bugs.catalogue import catalogued
from .profile import Profile
from .signatures.failures import signature_of_failure
from .signatures.signature import Signature
from .signatures.titles import title_of
from .signatures.wrong_results import signature_of_wrong_result


def signature_of(case: Reproducer, profile: Profile, is_reduced: bool) -> Signature:
    if case.wrong:
        signature = signature_of_wrong_result(case, profile.contract(case.configuration), is_reduced)
        return signature.named_by(*signature.by, "pipeline")
    return signature_of_failure(case, is_reduced)


def name_of(case: Reproducer, profile: Profile, is_reduced: bool, family: str | None = None) -> Name:
    """`family` is that of a target which shares the bug. All that share it get one signature."""
    signature = signature_of(case, profile, is_reduced)
    title = f"{profile.tag_of(case.configuration)} {title_of(case, signature, is_reduced)}"
    return Name(catalogued(replace(signature, family=family or signature.family), case.identity), title)
