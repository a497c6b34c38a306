ptxgen_library(language)

set_source_files_properties(src/isa/semantics_float.cpp PROPERTIES COMPILE_OPTIONS -frounding-math)
