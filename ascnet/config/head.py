"""Settings of the solved head."""

from pydantic import Field

from ascnet.pipelines.support.sections import Section


class HeadSettings(Section):
    """What is left unset is chosen on held-out groups of the training clips.

    A block's weight is its share of the variance, relative to the others'. Chosen ones are at
    most 1, and 0 leaves the block out.
    """

    penalty: float | None = Field(default=None, ge=1e-4, le=1e6)
    """The ridge penalty, for rows whose mean squared length is 1."""
    embedding: float | None = Field(default=None, ge=0)
    """Weight of the backbone's embedding."""
    hidden: float | None = Field(default=None, ge=0)
    """Weight of the backbone's hidden layer."""
    inner: float | None = Field(default=None, ge=0)
    """Weight of the backbone's pooled inner blocks."""
    statistics: float | None = Field(default=None, ge=0)
    """Weight of the band statistics."""
    stereo: float | None = Field(default=None, ge=0)
    """Weight of the stereo image."""
