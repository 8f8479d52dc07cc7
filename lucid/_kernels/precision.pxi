# Whether float32 products round their operands to 16 bits.

cdef extern from "runtime/narrow_format.h" nogil:
    ctypedef enum NarrowFormat:
        pass
    void narrow_request(NarrowFormat)
    NarrowFormat narrow_format_on(Isa)

# In the order of NarrowFormat.
cdef tuple PRODUCT_FORMATS = ("float32", "bfloat16", "int16", "fastest")


def request_product_format(name):
    """Let float32 products use a format: by name even where it is slow, or the "fastest"."""
    if name not in PRODUCT_FORMATS:
        raise ValueError(f"name must be one of {PRODUCT_FORMATS}, got {name!r}")
    narrow_request(<NarrowFormat><int>PRODUCT_FORMATS.index(name))


def get_product_format():
    """What the instruction set in use makes of the request."""
    return PRODUCT_FORMATS[<int>narrow_format_on(isa_active())]
