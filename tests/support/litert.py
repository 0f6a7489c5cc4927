"""The reference for float and uint8 files, and for operators that TFLite Micro lacks."""

from ai_edge_litert.interpreter import Interpreter, OpResolverType


def run_litert(data, x, delegates=False):
    kernels = OpResolverType.AUTO if delegates else OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    model = Interpreter(model_content=data, experimental_op_resolver_type=kernels)
    model.allocate_tensors()
    model.set_tensor(model.get_input_details()[0]["index"], x)
    model.invoke()
    return [model.get_tensor(output["index"]) for output in model.get_output_details()]
