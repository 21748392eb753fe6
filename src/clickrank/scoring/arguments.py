"""What the commands that apply a model take. The command line gives names, and the Python API gives frames."""

from typing import TypeAlias

from clickrank.io.output_frame import ResultFrame
from clickrank.io.sources.frame_source import Frame
from clickrank.io.table_names import TableName

Input: TypeAlias = str | Frame
Destination: TypeAlias = str | TableName | ResultFrame
