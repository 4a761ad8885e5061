find_program(CUDATRACE_PYTEST pytest HINTS ${PROJECT_SOURCE_DIR}/.deps/venv/bin REQUIRED)

foreach(suite descriptors output_files secrets shared_logs signals)
  add_test(NAME run.${suite}
           COMMAND ${CUDATRACE_PYTEST} --quiet -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/test_${suite}.py)
  set_tests_properties(run.${suite} PROPERTIES ENVIRONMENT "BUILD=${PROJECT_BINARY_DIR};PYTHONDONTWRITEBYTECODE=1")
endforeach()
