"""`ProgramRunner`: runs an `ExportedProgram`."""

from typing import Any

from isomorph.runtimes.calls import named_outputs
from isomorph.runtimes.runner import Feeds, RunError
from isomorph.runtimes.torch.library import Tensors, torch
from isomorph.runtimes.torch.places import Places
from isomorph.runtimes.torch.runner import TorchRunner


class ProgramRunner(TorchRunner):
    """Its inputs are the leaves of the exported call, less those that were exported as constants."""

    def __init__(self, exported: Any) -> None:
        super().__init__(exported.module())
        self.can_assign = False
        self._spec = exported.call_spec.in_spec
        specs = exported.graph_signature.input_specs
        self._leaves = [
            each.arg for each in specs if each.kind == torch.export.graph_signature.InputKind.USER_INPUT
        ]

    def _call(self, feeds: Feeds, tensors: Tensors, places: Places | None) -> Tensors:
        module, flat = self._function, self._flat(tensors)
        if places is None:
            arguments, keywords = torch.utils._pytree.tree_unflatten(flat, self._spec)
            return named_outputs(module(*arguments, **keywords))
        paths = places.paths

        class Interpreter(torch.fx.Interpreter):  # type: ignore[misc]
            def run_node(self, node: Any) -> Any:
                paths[:] = [[("",), *(node.meta.get("nn_module_stack") or {}).values()][-1][0]]
                return super().run_node(node)

        results = Interpreter(module).run(*flat, enable_io_processing=False)
        return named_outputs(module.graph.process_outputs(results))

    def _flat(self, tensors: Tensors) -> list[Any]:
        kinds = torch.export.graph_signature
        names = [each.name for each in self._leaves if not isinstance(each, kinds.ConstantArgument)]
        if len(names) != len(tensors):
            reason = f"it takes {', '.join(names) or 'no inputs'}, and was given {len(tensors)}"
            raise RunError(reason, is_about_inputs=False)
        named = tensors if tensors.keys() == set(names) else dict(zip(names, tensors.values(), strict=True))
        flat = []
        for leaf in self._leaves:
            if isinstance(leaf, kinds.ConstantArgument):
                flat.append(leaf.value)
            else:
                tensor = named[leaf.name]
                flat.append(tensor if isinstance(leaf, kinds.TensorArgument) else tensor.item())
        return flat
