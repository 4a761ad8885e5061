# Writes FUNCTION(name) for every function that cuda.h declares, in every version and per-thread form.
execute_process(COMMAND ${COMPILER} -E -P -x c -D__CUDA_API_VERSION_INTERNAL ${HEADER}
                OUTPUT_VARIABLE header COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "CUresult +cu[A-Z][A-Za-z0-9_]* *\\(" names "${header}")
list(TRANSFORM names REPLACE "CUresult +([A-Za-z0-9_]+).*" "FUNCTION(\\1)\n")
list(REMOVE_DUPLICATES names)
file(WRITE ${OUTPUT} ${names})
