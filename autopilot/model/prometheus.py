"""Where a cluster's Prometheus is, and how to sign in."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, PositiveFloat, SecretStr, WithJsonSchema

from autopilot.model.locations import Location
from autopilot.model.settings import Settings, Word

# YAML reads a tenant's id such as 42 as a number.
HeaderValue = Annotated[
    SecretStr,
    BeforeValidator(lambda value: str(value) if type(value) is int else value),
    WithJsonSchema({"type": ["string", "integer"]}),
]
LabelName = Annotated[str, Field(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*$")]


class PrometheusSettings(Settings):
    url: SecretStr | None = None
    """It may hold a path prefix, and a user and password, but no `?`."""
    connection: str = "autopilot_prometheus"
    """The [Airflow Connection](airflow.md#connections). Its login or password replaces the other ways to sign
    in."""
    selector: str = ""
    """Label matchers for every query, such as `cluster="east"`."""
    cluster_label: LabelName | None = None
    """The label that tells [clusters in one store](prometheus.md#several-clusters-in-one-store) apart. By
    default four common names are tried."""
    headers: dict[str, HeaderValue] = Field(default_factory=dict)
    """Sent with every request, such as `X-Scope-OrgID`."""
    namespace_tenancy: bool = False
    """Ask about one namespace at a time, as OpenShift's port 9092 requires."""

    bearer_token_file: Location | None = None
    """A file that holds a token. It is read for each request, so it may rotate."""
    bearer_token_env: str | None = None
    """The name of an environment variable that holds a token."""
    username: Annotated[str, Field(pattern=r"^[^:]+$", coerce_numbers_to_str=True)] | None = None
    """For basic authentication, with `password_file` or `password_env`."""
    password_file: Location | None = None
    """A file that holds the password."""
    password_env: str | None = None
    """The name of an environment variable that holds the password."""
    sign_in: Annotated[Literal["kubernetes", "aws", "google"], Word] | None = None
    """Use the cluster's token, or a cloud's credentials. It needs `https`, except on loopback."""
    aws_region: Annotated[str, Field(pattern=r"^[a-z0-9-]+$")] | None = None
    """For `sign_in: aws`. By default the URL's region, else botocore's."""
    aws_profile: str | None = None
    """For `sign_in: aws`. By default botocore's."""
    google_key_file: Location | None = None
    """For `sign_in: google`: a service account's key. By default Google's default credentials."""

    ca_file: Location | None = None
    """CA certificates in PEM, which replace the system's."""
    cert_file: Location | None = None
    """A client certificate, in PEM."""
    key_file: Location | None = None
    """The client certificate's key, in PEM with no passphrase."""
    tls_server_name: str | None = None
    """The name that the server's certificate must hold, as when you port-forward. By default the URL's
    host."""

    concurrency: int = Field(default=4, ge=1, le=64)
    """How many queries run at once."""
    timeout_seconds: PositiveFloat = 130
    """The longest wait for one query."""
    rate_window_minutes: int = Field(default=5, ge=5, le=60)
    """The window of CPU rates. Raise it if scrapes are over 2 minutes apart."""

    def signed_in_with(self, authorization: str) -> "PrometheusSettings":
        """A copy in which this Authorization header takes the place of every other way to sign in."""
        ways = (
            "bearer_token_file",
            "bearer_token_env",
            "username",
            "password_file",
            "password_env",
            "sign_in",
        )
        headers = {name: value for name, value in self.headers.items() if name.lower() != "authorization"}
        headers["Authorization"] = SecretStr(authorization)
        return self.model_copy(update=dict.fromkeys(ways) | {"headers": headers})
