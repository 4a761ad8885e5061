foreach(suite descriptors output_files secrets shared_logs signals)
  add_pytest_suite(run.${suite} test_${suite}.py)
endforeach()
