#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "export/site.h"
#include "platform/linux/file_descriptor.h"
#include "platform/result.h"

struct MHD_Daemon;
struct MHD_Connection;

namespace cachex {

// Serves the latest Site, with one thread for each listener.
class HttpServer {
 public:
  HttpServer(WebSettings settings, Site site);
  ~HttpServer();

  Result<> serve(FileDescriptor listener);
  void show(Site site);

 private:
  struct Callbacks;
  struct Reply {
    unsigned status;
    std::string body;
    std::string type = "text/plain; charset=utf-8";
  };

  Reply reply_to(MHD_Connection* connection, std::string_view method, std::string_view path);
  PasswordChecker::Verdict check_password(MHD_Connection* connection);
  bool send(MHD_Connection* connection, Reply reply) const;
  void opened(MHD_Connection* connection);
  void forget(MHD_Connection* connection);

  const WebSettings settings_;
  std::vector<MHD_Daemon*> daemons_;

  std::mutex mutex_;  // guards the next three
  Site site_;
  std::list<int> unproven_;  // sockets that have not got a page yet, the oldest first
  std::size_t connections_ = 0;

  std::mutex password_mutex_;
  PasswordChecker passwords_;
};

}  // namespace cachex
