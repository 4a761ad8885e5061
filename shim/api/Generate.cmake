# Writes the tables that both halves include. It runs while configuring, so that no target needs to wait for it.

find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(CUDATRACE_GENERATED ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${CUDATRACE_GENERATED})
file(GLOB inputs CONFIGURE_DEPENDS shim/api/*.tsv shim/api/*.txt shim/api/*.py shim/arch/*/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${inputs} shim/api/meaning.h shim/format/objects.h)
file(GLOB convention shim/arch/${CMAKE_SYSTEM_PROCESSOR}/*.py)
execute_process(COMMAND ${Python3_EXECUTABLE} -B ${CMAKE_CURRENT_LIST_DIR}/generate.py ${CUDATRACE_GENERATED} ${convention}
                COMMAND_ERROR_IS_FATAL ANY)
include_directories(${CUDATRACE_GENERATED})
