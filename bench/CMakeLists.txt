foreach(program stamp finished_journal ended_jobs plan_times simulated_weeks instant_agent)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE allot_command)
endforeach()
