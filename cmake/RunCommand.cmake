# Runs a command at configure time. The lines that it prints go to the list `output`.
macro(run_command)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL "[^\n]+" output "${output}")
endmacro()
