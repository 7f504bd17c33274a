// bin/cachex of the tarball, the RPM and the image: a static program that starts the real one, with
// the loader and the libraries in ../lib/cachex/runtime/, wherever that tree has been put.
//
// It maps the loader and jumps to it. After an execve, /proc/self/exe would be the loader, and the
// program finds both its web process and its preloaded library through that link.
#define _GNU_SOURCE
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__x86_64__)
#define LOADER "ld-linux-x86-64.so.2"
#define SET_STACK_AND_JUMP "mov %0, %%rsp; jmp *%1"
#else
#define LOADER "ld-linux-aarch64.so.1"
#define SET_STACK_AND_JUMP "mov sp, %0; br %1"
#endif

static char* joined(const char* folder, const char* name) {
  char* path = NULL;
  if (asprintf(&path, "%s/%s", folder, name) < 0) {
    errx(EXIT_FAILURE, "out of memory. Free some");
  }
  return path;
}

static char* own_folder(void) {
  static char path[PATH_MAX];
  // Without /proc there is only the name that the caller gave, who is not trusted with privileges.
  if (readlink("/proc/self/exe", path, sizeof(path) - 1) < 0 &&
      (getauxval(AT_SECURE) || !realpath((const char*)getauxval(AT_EXECFN), path))) {
    errx(EXIT_FAILURE, "cannot find its own file. Mount /proc");
  }
  return dirname(path);
}

static int protection(const Elf64_Phdr* segment) {
  return (segment->p_flags & PF_R ? PROT_READ : 0) | (segment->p_flags & PF_W ? PROT_WRITE : 0) |
         (segment->p_flags & PF_X ? PROT_EXEC : 0);
}

// Returns its ELF header, which is at its base.
static const Elf64_Ehdr* map_loader(const char* path) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  Elf64_Ehdr header;
  Elf64_Phdr segments[32];
  if (pread(file, &header, sizeof(header), 0) != sizeof(header) ||
      memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_phnum > sizeof(segments) / sizeof(*segments) ||
      pread(file, segments, sizeof(segments), (off_t)header.e_phoff) != sizeof(segments)) {
    errx(EXIT_FAILURE, "cannot read %s. Keep bin/ and lib/ together, and link to this file", path);
  }
  const size_t page_bytes = getauxval(AT_PAGESZ);
  size_t size = 0;
  for (const Elf64_Phdr* segment = segments; segment < segments + header.e_phnum; ++segment) {
    size = segment->p_type == PT_LOAD ? segment->p_vaddr + segment->p_memsz : size;
  }
  // What no segment's file bytes cover stays as it is here: zero and writable, for .bss.
  char* base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  for (const Elf64_Phdr* segment = segments; segment < segments + header.e_phnum; ++segment) {
    if (segment->p_type != PT_LOAD) {
      continue;
    }
    const size_t lead = segment->p_vaddr % page_bytes;
    if (base == MAP_FAILED ||
        mmap(base + segment->p_vaddr - lead, lead + segment->p_filesz, protection(segment),
             MAP_PRIVATE | MAP_FIXED, file, (off_t)(segment->p_offset - lead)) == MAP_FAILED) {
      err(EXIT_FAILURE, "cannot map %s", path);
    }
    if (segment->p_memsz > segment->p_filesz) {
      const size_t end = segment->p_vaddr + segment->p_filesz;
      memset(base + end, 0, -end % page_bytes);
    }
  }
  close(file);
  return (const Elf64_Ehdr*)base;
}

// As if the kernel had been asked to run the loader itself.
static void describe(Elf64_auxv_t* entry, const Elf64_Ehdr* loader) {
  for (; entry->a_type != AT_NULL; ++entry) {
    if (entry->a_type == AT_PHDR) {
      entry->a_un.a_val = (uintptr_t)loader + loader->e_phoff;
    } else if (entry->a_type == AT_PHNUM) {
      entry->a_un.a_val = loader->e_phnum;
    } else if (entry->a_type == AT_ENTRY) {
      entry->a_un.a_val = (uintptr_t)loader + loader->e_entry;
    }
  }
}

// ncurses takes the first description that it finds, so the system's come before the bundled ones.
static char* terminal_folders(const char* runtime) {
  return joined(joined("TERMINFO_DIRS=/etc/terminfo:/lib/terminfo:/usr/share/terminfo:", runtime),
                "terminfo");
}

int main(int argc, char** argv, char** environment) {
  char* runtime = joined(own_folder(), "../lib/cachex/runtime");
  // Flags, not variables, which the programs that cachex starts would inherit.
  char* first[] = {joined(runtime, LOADER), "--library-path", runtime, joined(runtime, "cachex")};
  const size_t first_count = sizeof(first) / sizeof(*first);
  const Elf64_Ehdr* loader = map_loader(first[0]);

  // ncurses has no flag, but `top` starts no other program. A value of the user's own stays.
  const bool needs_terminals =
      argc > 1 && strcmp(argv[1], "top") == 0 && getenv("TERMINFO_DIRS") == NULL;

  // A process starts with argc on its stack, then the arguments, the environment and the auxiliary
  // vector, each up to a null entry. The new stack has `first` in the place of argv[0].
  char** end_of_environment = environment;
  while (*end_of_environment != NULL) {
    ++end_of_environment;
  }
  Elf64_auxv_t* last = (Elf64_auxv_t*)(end_of_environment + 1);
  describe(last, loader);
  while (last->a_type != AT_NULL) {
    ++last;
  }
  const size_t rest_count = (char**)(last + 1) - environment;
  _Alignas(16) uintptr_t stack[1 + first_count + argc + needs_terminals + rest_count];
  stack[0] = first_count + argc - 1;
  uintptr_t* next = mempcpy(stack + 1, first, sizeof(first));
  next = mempcpy(next, argv + 1, argc * sizeof(*argv));
  if (needs_terminals) {
    *next++ = (uintptr_t)terminal_folders(runtime);
  }
  memcpy(next, environment, rest_count * sizeof(*environment));
  __asm__ volatile(SET_STACK_AND_JUMP
                   :
                   : "r"(stack), "r"((uintptr_t)loader + loader->e_entry)
                   : "memory");
  __builtin_unreachable();
}
