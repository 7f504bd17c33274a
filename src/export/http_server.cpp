#include "export/http_server.h"

#include <microhttpd.h>

namespace cachex {
namespace {

constexpr unsigned kIdleSeconds = 120;

MHD_Result respond(MHD_Connection* connection, unsigned status, const char* type,
                   std::string body) {
  MHD_Response* response =
      MHD_create_response_from_buffer(body.size(), body.data(), MHD_RESPMEM_MUST_COPY);
  MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
  const MHD_Result queued = MHD_queue_response(connection, status, response);
  MHD_destroy_response(response);
  return queued;
}

MHD_Result handle(void* server, MHD_Connection* connection, const char* url, const char* /*method*/,
                  const char* /*version*/, const char* /*upload*/, std::size_t* /*upload_size*/,
                  void** /*state*/) {
  const std::string_view path = url;
  if (path == "/metrics") {
    return respond(connection, MHD_HTTP_OK, "text/plain; version=0.0.4; charset=utf-8",
                   static_cast<HttpServer*>(server)->metrics());
  }
  if (path == "/-/healthy") {
    return respond(connection, MHD_HTTP_OK, "text/plain", "Healthy.\n");
  }
  return respond(connection, MHD_HTTP_NOT_FOUND, "text/plain", "Not found. Try /metrics.\n");
}

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::start(FileDescriptor listener, Site site) {
  std::unique_ptr<HttpServer> server(new HttpServer);
  server->show(std::move(site));
  server->daemon_ =
      MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr, nullptr, handle,
                       server.get(), MHD_OPTION_LISTEN_SOCKET, listener.release(),
                       MHD_OPTION_CONNECTION_TIMEOUT, kIdleSeconds, MHD_OPTION_END);
  if (server->daemon_ == nullptr) {
    return fail(Cause::kSystem,
                "cannot start the HTTP server. Raise the limits on tasks and open files");
  }
  return server;
}

HttpServer::~HttpServer() {
  if (daemon_ != nullptr) {
    MHD_stop_daemon(daemon_);
  }
}

void HttpServer::show(Site site) {
  const std::scoped_lock lock(mutex_);
  site_ = std::move(site);
}

std::string HttpServer::metrics() const {
  const std::scoped_lock lock(mutex_);
  return std::chrono::steady_clock::now() < site_.expires ? site_.metrics : site_.expired_metrics;
}

}  // namespace cachex
