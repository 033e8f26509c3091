"""The options that a plan sets for all its requirements, and that each requirement can set for itself."""

from typing import Annotated, Literal

from pydantic import Field

from specs.plan.settings import BaseSettings, Stricter


class RunOptions(BaseSettings):
    timeout: Annotated[float, Field(gt=0), Stricter.NEUTRAL] = 300.0
    """Seconds of search for one requirement."""
    budget: Annotated[int | None, Field(gt=0), Stricter.NEUTRAL] = None
    """The most subproblems for one proof: a limit that is the same on every machine."""
    arithmetic: Literal["model", "real"] = "model"
    """`model` covers floating-point execution too; `real` only the real-valued network."""
    certificates: Literal["off", "store", "require"] = "store"
    """`store` keeps and checks a certificate where the method gives one; `require` accepts no proof without."""
    seed: int = Field(default=0, ge=0, lt=2**32)
    """Of every random choice, so that a run can be repeated."""
