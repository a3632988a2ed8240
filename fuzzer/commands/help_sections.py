"""`--help` for the commands that have many options."""

import click

_SECTIONS = {
    "What to test": "--target --compiler --iree --triton --flydsl --command --format --baseline --device",
    "Budget": "--hours --minutes --cases --jobs --scheduler --timeout --memory",
    "Programs": "--dtypes --ops --frontend --size --from --function --input --parameters --seed --no-vary-flags --pack",
    "Guidance": "--known --no-steer --coverage --no-guide --no-seeds --aim",
    "Findings": "--strict --no-reduce --no-explain --fail-on-new",
}
_LAST = "Output"


class SectionedCommand(click.Command):
    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        given = self.get_params(ctx) if ctx.command is self else self.params
        records = {each.opts[0]: each.get_help_record(ctx) for each in given if isinstance(each, click.Option)}
        named = {name for names in _SECTIONS.values() for name in names.split()}
        for title, names in (_SECTIONS | {_LAST: " ".join(e for e in records if e not in named)}).items():
            own = list(filter(None, map(records.get, names.split())))
            if own:
                with formatter.section(title):
                    formatter.write_dl(own)
