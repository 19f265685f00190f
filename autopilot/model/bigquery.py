"""How BigQuery is reached, as the warehouse and as a source."""

from typing import Annotated, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, SecretStr, model_validator

from autopilot.model.locations import Location
from autopilot.model.settings import Bytes, Settings
from autopilot.model.units import GIB

#: The settings that say who Autopilot is. With none of them, it uses Google's default credentials.
IDENTITIES = ("key_file", "key_json", "anonymous")

Label = Annotated[str, Field(pattern=r"^[a-z0-9_-]{0,63}$", coerce_numbers_to_str=True)]
LabelKey = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_-]{0,62}$")]


class BigQuerySettings(Settings):
    project: str | None = None
    """The project that runs the jobs and pays for them. By default the warehouse's or the source's."""
    location: str | None = None
    """Where the dataset and the jobs are. By default BigQuery works it out, and a new dataset is in `US`."""
    connection: str = "google_cloud_default"
    """The [Airflow Connection](airflow.md#connections) to Google."""
    key_file: Location | None = None
    """A service account's key or a credential configuration. By default Google's default credentials."""
    key_json: SecretStr | None = None
    """As `key_file`, but the text itself. It is a secret."""
    impersonation_chain: tuple[str, ...] = ()
    """Service accounts to impersonate in turn. The last one does the work."""
    anonymous: bool = False
    """Send no credentials, as for a stand-in."""
    endpoint: Annotated[str, Field(pattern=r"^https?://[^@\s]+$")] | None = None
    """The URL of a stand-in or a private endpoint. It turns the Storage API off."""
    # About $1.25 a query at the on-demand price.
    maximum_bytes_billed: Annotated[Bytes, Field(gt=0)] = 200 * GIB
    """BigQuery refuses a query that may read more, at no charge."""
    labels: dict[LabelKey, Label] = Field(default_factory=dict)
    """Labels for each job, besides `app: autopilot`."""
    storage_api: bool = True
    """Download long results as Arrow streams, and not as pages of JSON."""
    timeout_seconds: PositiveFloat = 900
    """The longest wait for one job."""
    retry_seconds: NonNegativeFloat = 600
    """How long to back off from rate limits and competing writers."""

    @model_validator(mode="after")
    def _one_identity(self) -> Self:
        if len(given := [name for name in IDENTITIES if getattr(self, name)]) > 1:
            raise ValueError(f"give only one of {' and '.join(given)}")
        return self
