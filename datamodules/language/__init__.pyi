from .datamodules import FineTuningDataModule as FineTuningDataModule
from .datamodules import UnlearningDataModule as UnlearningDataModule
from .encoding import Encoder as Encoder
from .encoding import word_tokenizer as word_tokenizer
from .files import load_request as load_request
from .request import Request as Request
from .request import Row as Row
from .world import generate_world as generate_world
