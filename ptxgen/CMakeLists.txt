ptxgen_library(language)

target_sources(ptxgen_language PRIVATE ${PROJECT_SOURCE_DIR}/cmake/private_fmt.cpp)
set_source_files_properties(src/isa/semantics_float.cpp PROPERTIES COMPILE_OPTIONS -frounding-math)
