"""A notice as notifiers' templates see it: free of secrets, and escaped for each medium."""

import html
from dataclasses import dataclass

from autopilot.airflow.compat import redact
from autopilot.model.notices import Notice
from autopilot.model.text import printable

# Together they stay under the 40,000 characters at which Slack cuts a message.
MAX_LINES = 40
MAX_LINE_LENGTH = 800


@dataclass(frozen=True)
class Message:
    topic: str
    team: str
    #: One line of plain text, fit for a mail header.
    subject: str
    link: str
    #: Each of these three holds the subject, the details and the link.
    text: str
    html: str
    slack: str


def compose(notice: Notice, link: str) -> Message:
    subject, lines = _one_line(notice.subject), [_one_line(line) for line in notice.lines[:MAX_LINES]]
    if n_more := len(notice.lines) - len(lines):
        lines.append(f"And {n_more:,} more.")
    return Message(
        topic=notice.topic,
        team=_one_line(notice.team),
        subject=subject,
        link=link,
        text="\n".join([subject, *lines, link]),
        html=f"<p><b>{html.escape(subject)}</b></p><p>{'<br>'.join(map(html.escape, lines))}</p>"
        f'<p><a href="{html.escape(link)}">Open in Airflow</a></p>',
        slack="\n".join([f"*{_slack(subject)}*", *map(_slack, lines), f"<{_slack(link)}|Open in Airflow>"]),
    )


def _one_line(text: str) -> str:
    # Secrets go first: once cut or escaped, they would no longer be recognised.
    line = printable(str(redact(text)))
    return line if len(line) <= MAX_LINE_LENGTH else f"{line[: MAX_LINE_LENGTH - 1]}…"


def _slack(text: str) -> str:
    """Slack knows only the entities for &, < and >, which is enough to stop mentions and disguised links."""
    return html.escape(text, quote=False)
