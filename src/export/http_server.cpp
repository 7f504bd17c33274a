#include "export/http_server.h"

#include <microhttpd.h>
#include <netdb.h>
#include <sys/socket.h>

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <regex>

namespace cachex {
namespace {

// With these, connections take at most 8 MiB.
constexpr unsigned kMaxConnections = 512;
constexpr std::size_t kBytesPerConnection = 16 * 1024;
// Beyond this many, each new connection ends the oldest one that has not got a page.
constexpr std::size_t kCrowd = 400;
constexpr unsigned kIdleSecondsAtFirst = 10;
constexpr unsigned kIdleSecondsBetweenScrapes = 150;

std::string gzip(const std::string& text) {
  constexpr int kGzipWindow = 16 + MAX_WBITS;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, kGzipWindow, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, text.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(text.data());
  stream.avail_in = text.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed;
}

bool accepts_gzip(MHD_Connection* connection) {
  static const std::regex kGzip(R"(\bgzip(?!\s*;\s*q=0(\.0*)?\s*(,|$)))", std::regex::icase);
  const char* header =
      MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ACCEPT_ENCODING);
  return header != nullptr && std::regex_search(std::string(header).substr(0, 256), kGzip);
}

std::string peer_of(MHD_Connection* connection) {
  std::array<char, NI_MAXHOST> host{};
  getnameinfo(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr,
              sizeof(sockaddr_in6), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return host.data();
}

int socket_of(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

}  // namespace

struct HttpServer::Callbacks {
  static MHD_Result request(void* context, MHD_Connection* connection, const char* path,
                            const char* method, const char* /*version*/, const char* /*upload*/,
                            std::size_t* upload_size, void** seen) {
    HttpServer& server = *static_cast<HttpServer*>(context);
    const WebSecurity& security = server.settings_.security;
    if (!security.client_ca.empty()) {
      const auto* tls = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);
      if (tls == nullptr ||
          !is_trusted_client(static_cast<gnutls_session_int*>(tls->tls_session), security)) {
        return MHD_NO;
      }
    }
    // A reply in the first call, when only the headers are in, ends the connection. That is how a
    // body goes unread.
    const std::string_view verb = method;
    if (std::exchange(*seen, context) == nullptr && (verb == "GET" || verb == "HEAD")) {
      return MHD_YES;
    }
    return *upload_size == 0 && server.send(connection, server.reply_to(connection, verb, path))
               ? MHD_YES
               : MHD_NO;
  }

  static void connection(void* context, MHD_Connection* connection, void** /*state*/,
                         MHD_ConnectionNotificationCode event) {
    HttpServer& server = *static_cast<HttpServer*>(context);
    event == MHD_CONNECTION_NOTIFY_STARTED ? server.opened(connection) : server.forget(connection);
  }
};

HttpServer::HttpServer(WebSettings settings, Site site)
    : settings_(std::move(settings)),
      site_(std::move(site)),
      passwords_(settings_.security.users) {}

HttpServer::~HttpServer() { std::ranges::for_each(daemons_, MHD_stop_daemon); }

Result<> HttpServer::serve(FileDescriptor listener) {
  std::vector<MHD_OptionItem> options = {
      {MHD_OPTION_LISTEN_SOCKET, listener.release(), nullptr},
      {MHD_OPTION_CONNECTION_LIMIT, kMaxConnections, nullptr},
      {MHD_OPTION_CONNECTION_MEMORY_LIMIT, kBytesPerConnection, nullptr},
      {MHD_OPTION_CONNECTION_TIMEOUT, kIdleSecondsAtFirst, nullptr},
      {MHD_OPTION_NOTIFY_CONNECTION, reinterpret_cast<std::intptr_t>(&Callbacks::connection),
       this}};
  const WebSecurity& security = settings_.security;
  for (const auto& [option, text] :
       {std::pair(MHD_OPTION_HTTPS_MEM_CERT, &security.certificate),
        std::pair(MHD_OPTION_HTTPS_MEM_KEY, &security.key),
        std::pair(MHD_OPTION_HTTPS_MEM_TRUST, &security.client_ca),
        std::pair(MHD_OPTION_HTTPS_PRIORITIES, &security.tls_priorities)}) {
    if (!text->empty()) {
      options.push_back({option, 0, const_cast<char*>(text->c_str())});
    }
  }
  options.push_back({MHD_OPTION_END, 0, nullptr});
  const unsigned flags = MHD_USE_EPOLL_INTERNAL_THREAD | MHD_USE_ITC |
                         (security.certificate.empty() ? 0 : MHD_USE_TLS);
  MHD_Daemon* daemon = MHD_start_daemon(flags, 0, nullptr, nullptr, &Callbacks::request, this,
                                        MHD_OPTION_ARRAY, options.data(), MHD_OPTION_END);
  if (daemon == nullptr) {
    return fail(Cause::kSystem,
                "cannot start the HTTP server. Raise the limits on tasks and open files");
  }
  daemons_.push_back(daemon);
  return {};
}

void HttpServer::show(Site site) {
  const std::scoped_lock lock(mutex_);
  site_ = std::move(site);
}

void HttpServer::opened(MHD_Connection* connection) {
  const std::scoped_lock lock(mutex_);
  if (++connections_ > kCrowd && !unproven_.empty()) {
    shutdown(unproven_.front(), SHUT_RDWR);
    unproven_.pop_front();
  }
  unproven_.push_back(socket_of(connection));
}

// libmicrohttpd calls this before it closes the socket, so the number is never another's.
void HttpServer::forget(MHD_Connection* connection) {
  const std::scoped_lock lock(mutex_);
  --connections_;
  unproven_.remove(socket_of(connection));
}

PasswordChecker::Verdict HttpServer::check_password(MHD_Connection* connection) {
  if (settings_.security.users.empty()) {
    return PasswordChecker::Verdict::kRight;
  }
  using Text = std::unique_ptr<char, void (*)(void*)>;
  char* sent = nullptr;
  const Text user(MHD_basic_auth_get_username_password(connection, &sent), MHD_free);
  const Text password(sent, MHD_free);
  const std::scoped_lock lock(password_mutex_);
  return user && password ? passwords_.check(user.get(), password.get(), peer_of(connection),
                                             std::chrono::steady_clock::now())
                          : PasswordChecker::Verdict::kWrong;
}

HttpServer::Reply HttpServer::reply_to(MHD_Connection* connection, std::string_view method,
                                       std::string_view path) {
  if (method != "GET" && method != "HEAD") {
    return {MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET and HEAD are allowed.\n"};
  }
  if (const auto verdict = check_password(connection);
      verdict != PasswordChecker::Verdict::kRight) {
    return verdict == PasswordChecker::Verdict::kWrong
               ? Reply{MHD_HTTP_UNAUTHORIZED, "Unauthorized.\n"}
               : Reply{MHD_HTTP_TOO_MANY_REQUESTS, "Too many passwords tried. Wait a second.\n"};
  }
  const std::scoped_lock lock(mutex_);
  // Only so many connections are kept for long, so that they cannot fill the server either.
  if (connections_ - unproven_.size() < kCrowd / 2) {
    unproven_.remove(socket_of(connection));
    MHD_set_connection_option(connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              kIdleSecondsBetweenScrapes);
  }
  const Site::Pages& pages =
      std::chrono::steady_clock::now() < site_.expires ? site_.fresh : site_.expired;
  if (path == settings_.telemetry_path) {
    return {MHD_HTTP_OK, pages.metrics, "text/plain; version=0.0.4; charset=utf-8"};
  }
  if (path == "/") {
    return {MHD_HTTP_OK, pages.status, "text/html; charset=utf-8"};
  }
  if (path == "/-/healthy") {
    return {MHD_HTTP_OK, "Healthy.\n"};
  }
  return {MHD_HTTP_NOT_FOUND, "Not found. The metrics are at " + settings_.telemetry_path + "\n"};
}

bool HttpServer::send(MHD_Connection* connection, Reply reply) const {
  std::map<std::string, std::string> headers = settings_.security.headers;
  headers.insert(
      {{"Content-Type", reply.type}, {"Cache-Control", "no-store"}, {"Vary", "Accept-Encoding"}});
  if (reply.status == MHD_HTTP_OK && accepts_gzip(connection)) {
    reply.body = gzip(reply.body);
    headers["Content-Encoding"] = "gzip";
  } else if (reply.status == MHD_HTTP_UNAUTHORIZED) {
    headers["WWW-Authenticate"] = R"(Basic realm="cachex")";
  } else if (reply.status == MHD_HTTP_METHOD_NOT_ALLOWED) {
    headers["Allow"] = "GET, HEAD";
  }
  const std::unique_ptr<MHD_Response, void (*)(MHD_Response*)> response(
      MHD_create_response_from_buffer(reply.body.size(), reply.body.data(), MHD_RESPMEM_MUST_COPY),
      MHD_destroy_response);
  return response &&
         std::ranges::all_of(headers,
                             [&](const auto& header) {
                               return MHD_add_response_header(response.get(), header.first.c_str(),
                                                              header.second.c_str()) == MHD_YES;
                             }) &&
         MHD_queue_response(connection, reply.status, response.get()) == MHD_YES;
}

}  // namespace cachex
