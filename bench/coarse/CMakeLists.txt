add_executable(cachex_light_sensors EXCLUDE_FROM_ALL light_sensors.cpp)
target_link_libraries(cachex_light_sensors PRIVATE cachex_agent)

# The same with a coarse timer. Its own objects take the place of the machine's library.
set(CACHEX_COARSE_TICKS 90 CACHE STRING "The step of cachex_coarse_sensors' timer")
get_target_property(machine_sources cachex_machine SOURCES)
add_library(cachex_coarse_machine OBJECT EXCLUDE_FROM_ALL ${machine_sources})
target_link_libraries(cachex_coarse_machine PRIVATE cachex_os)
target_compile_definitions(cachex_coarse_machine PRIVATE CACHEX_COARSE_TICKS=${CACHEX_COARSE_TICKS})
add_executable(cachex_coarse_sensors EXCLUDE_FROM_ALL $<TARGET_OBJECTS:cachex_light_sensors>)
target_link_libraries(cachex_coarse_sensors PRIVATE cachex_coarse_machine cachex_agent)
