"""The settings of `runwire analytics sink`."""

from pydantic import Field

from runwire.settings import ProbedSettings

DEFAULT_DIR = "runwire-analytics"


class SinkSettings(ProbedSettings):
    dir: str = Field(DEFAULT_DIR, description="The folder of the Parquet files.")
    content: bool = Field(False, description="Also keep prompts, answers, arguments and results.")

    prices: str = Field("", description="A JSON file of prices that override the built-in ones.")
