"""The dtypes, and aliases for annotating code that uses lucid."""

from lucid._axes import AxisLike
from lucid._axes import Sizes as ShapeLike
from lucid._dtypes import Char, Complex, Complex64, Complex128, Double, Float, Float16, Float32, Float64, Half, Int, Int8, Int16, Int32, Int64, Long, Short, UInt8, Numeric, DTypeLike
from lucid._rules import Array
from lucid._tensor.fields import Operand as TensorLike
from lucid.nn._hooks import BackwardHook, ForwardHook, ForwardHookKwargs, ForwardPreHook, ForwardPreHookKwargs, FullBackwardHook, FullBackwardPreHook, LoadStateDictPostHook, LoadStateDictPreHook, StateDictHook, StateDictPreHook

__all__ = ['Array', 'AxisLike', 'BackwardHook', 'Char', 'Complex', 'Complex128', 'Complex64', 'DTypeLike', 'Double', 'Float', 'Float16', 'Float32', 'Float64', 'ForwardHook', 'ForwardHookKwargs', 'ForwardPreHook', 'ForwardPreHookKwargs', 'FullBackwardHook', 'FullBackwardPreHook', 'Half', 'Int', 'Int16', 'Int32', 'Int64', 'Int8', 'LoadStateDictPostHook', 'LoadStateDictPreHook', 'Long', 'Numeric', 'ShapeLike', 'Short', 'StateDictHook', 'StateDictPreHook', 'TensorLike', 'UInt8']
