"""A module for each analysis's command. This is the one list of them."""

from cuewise.cli.commands import choices, curves, drift, models, power, ratings, regress, settings, weights

COMMANDS = {
    module.COMMAND.name: module.COMMAND
    for module in (settings, choices, curves, ratings, weights, models, drift, regress, power)
}
