from .builtin import MLP as MLP
from .flat import Network as Network
