"""Tree-sitter grammars. Each is an installed package, so none is downloaded at run time."""

from importlib import import_module

# Syntax name -> (file extensions, function that returns the grammar)
_GRAMMARS = {
    "python": ("py pyi pyw", "tree_sitter_python.language"),
    "javascript": ("js jsx mjs cjs", "tree_sitter_javascript.language"),
    "typescript": ("ts mts cts", "tree_sitter_typescript.language_typescript"),
    "tsx": ("tsx", "tree_sitter_typescript.language_tsx"),
    "go": ("go", "tree_sitter_go.language"),
    "rust": ("rs", "tree_sitter_rust.language"),
    "java": ("java", "tree_sitter_java.language"),
    "c": ("c", "tree_sitter_c.language"),
    "cpp": ("h cc cpp cxx c++ hh hpp hxx h++ inl ipp tpp cu cuh", "tree_sitter_cpp.language"),
    "csharp": ("cs csx", "tree_sitter_c_sharp.language"),
    "ruby": ("rb rake gemspec gemfile rakefile", "tree_sitter_ruby.language"),
    "php": ("php phtml", "tree_sitter_php.language_php"),
}
SYNTAXES = {format: name for name, (formats, _) in _GRAMMARS.items() for format in formats.split()}


def load_grammar(syntax: str) -> object | None:
    if syntax not in _GRAMMARS:
        return None
    module, function = _GRAMMARS[syntax][1].split(".")
    language: object = getattr(import_module(module), function)()
    return language
