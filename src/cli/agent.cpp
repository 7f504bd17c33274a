#include "agent/agent.h"

#include "cli/command.h"

namespace cachex {

Action agent_command(CLI::App& command) {
  struct Flags {
    std::string listen_address = "127.0.0.1:10197";
    AgentOptions options;
  };
  const auto flags = std::make_shared<Flags>();
  command.add_option("--web.listen-address", flags->listen_address, "Where to serve HTTP")
      ->type_name("HOST:PORT")
      ->capture_default_str();
  add_path_options(command, flags->options.files);
  return [flags] {
    const auto address = parse_listen_address(flags->listen_address);
    if (!address) {
      return complain("--web.listen-address: " + address.error(), kWrongInput);
    }
    flags->options.listen_address = *address;
    const Result<> ran = run_agent(flags->options);
    return ran ? kDone : complain(ran.error().message);
  };
}

}  // namespace cachex
