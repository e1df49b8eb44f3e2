"""`mngs schedule`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from mngs_app.cli import options
from mngs_app.cli.serve import port_number
from mngs_app.output import say
from mngs_core.errors import UsageError

DEFAULT_MAINTENANCE = "30 4 * * 0"


def schedule(parser: ArgumentParser) -> None:
    parser.set_defaults(run=_schedule)
    add = parser.add_argument
    add("names", nargs="*", metavar="DATASET", help="default: all that have a schedule")
    options.add_catalog(parser)
    add("--now", action="store_true", help="also update each index at once")
    add(
        "--maintenance",
        type=_cron,
        default=DEFAULT_MAINTENANCE,
        metavar="CRON|off",
        help=f"when to verify and prune ({DEFAULT_MAINTENANCE}: Sundays at 4:30)",
    )
    options.add_cluster(add)
    add(
        "--port",
        type=port_number,
        default=4200,
        metavar="P",
        help="for the Prefect server that is started unless $PREFECT_API_URL names one (4200)",
    )
    add(
        "--dashboard-port",
        type=port_number,
        default=8787,
        metavar="P",
        help="for the Dask dashboard of every run's local workers (8787)",
    )


def _schedule(arguments: Namespace) -> None:
    from mngs_core.catalog import find_catalog, load_catalog

    path = find_catalog(arguments.catalog)
    if path is None:
        raise UsageError("there is no data_catalog.yaml here: give --catalog FILE")
    catalog = load_catalog(path)

    from mngs_flows.schedule import plan_deployments, serve

    cluster = {"scheduler": arguments.scheduler, "workers": arguments.workers}
    plans = plan_deployments(
        catalog, arguments.names, arguments.maintenance, arguments.dashboard_port, **cluster
    )
    serve(plans, say, port=arguments.port, now=arguments.now)


def _cron(text: str) -> str | None:
    from pydantic import ValidationError

    from mngs_core.catalog import Schedule
    from mngs_core.settings import explain

    try:
        return None if text == "off" else Schedule(cron=text).cron
    except ValidationError as error:
        raise ArgumentTypeError(explain(error)) from None
