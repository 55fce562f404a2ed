"""How much work LLVM spends on each function.

numba optimizes every function in full and makes machine code of it, and does so again
in each of its callers. Ours are many, small and always inlined, so that work is done
for the outermost alone, which halves the wait for a first run.
"""

from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _OutermostLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Packs are vectors already, and all other loops are too short to gain.
        builder = self._codegen._pass_builder(loop_vectorize=False)
        builder.getModulePassManager().run(self._final_module, builder)


class _InlinedLibrary(_OutermostLibrary):
    """LLVM's instructions, tidied, and never machine code."""

    @property
    def codegen(self) -> Any:
        """With no machine code, there is no environment to point it to."""
        return SimpleNamespace(set_env=lambda name, environment: None)

    def get_pointer_to_function(self, name: str) -> int:
        """Null, as for any function that Python cannot call."""
        self._ensure_finalized()
        return 0

    def _optimize_final_module(self) -> None:
        passes = binding.create_new_module_pass_manager()
        passes.add_always_inliner_pass()
        passes.add_global_dead_code_eliminate_pass()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_simplify_cfg_pass()
        passes.run(self._final_module, self._codegen._pass_builder())

    def _finalize_final_module(self) -> None:
        self._finalized = True


class OutermostPipeline(Compiler):  # type: ignore[misc]
    """For a function that Python calls."""

    library_class = _OutermostLibrary

    def compile_extra(self, function: Any) -> Any:
        """Compile the function into our kind of library."""
        codegen = self.state.targetctx.codegen()
        self.state.library = self.library_class(codegen, function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class InlinedPipeline(OutermostPipeline):
    """For a function that only compiled code calls."""

    library_class = _InlinedLibrary
