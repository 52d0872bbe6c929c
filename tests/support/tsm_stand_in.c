/* A stand-in for IBM's client library, from its documented layouts. It enforces the order of calls.
 *
 * The option string is -folder=PATH. Each object is a file there. These files make it misbehave:
 *   down     every call fails as a broken network does     cut      that, in the midst of an object's data
 *   refuse   a commit gives return code 0 and reason 11    full     data is refused with "will abort"
 *   garble   a byte is changed on its way in               epoch    sessions older than this file have timed out
 *   raw      the option COMPRESSION is off                 away     the tape is checked out of the library
 * Otherwise the library compresses what is not sent with objCompressed, and such an object has no parts.
 * Each call that is out of order or has a wrong structure is added to the file "violations".
 */
#define _GNU_SOURCE
#include <dirent.h>
#include <fnmatch.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef int16_t rc;
typedef uint16_t u16;
typedef uint32_t u32;
typedef struct { u32 hi, lo; } S64;
typedef struct { u16 year; uint8_t rest[5]; } Date;
typedef struct { char fs[1025], hl[1025], ll[257]; uint8_t type; } Name;
typedef struct {
    u16 v; u16 *api; char *node, *owner, *password, *user, *user_password, *type, *config, *options;
    char delimiter; int flags[4]; char *key; int buffers; uint8_t count; u16 *app;
} InitIn;
typedef struct { u16 v; char *name, *type; S64 occupancy, capacity; u16 attributes[252]; } Filespace;
typedef struct { u16 v; char owner[65]; S64 estimate; int packed; u16 length; char *info, *mc; int more[2]; } Attr;
typedef struct { u16 v; char *text; } Description;
typedef struct { u16 v; u32 length, bytes; char *buffer; u32 packed; u16 reserved; } Block;
typedef struct { u16 v; Name *name; char *owner; Date dates[4]; char *description; } Query;
typedef struct {
    u16 v; Name name; u32 group; char mc[31], owner[65]; S64 id, reserved; uint8_t media; Date inserted, expires;
    char description[256]; u16 length; char info[255]; u32 order[5]; S64 estimate; uint8_t flags[4]; int dedup;
} Found;
typedef struct { u16 v; S64 offset, length; } Part;
typedef struct { u16 v; u32 count; S64 *ids; Part *parts; } GetList;
typedef union { struct { u16 v; S64 id; } archive; struct { u16 v; Name *name; u32 group; } backup; } Deletion;

_Static_assert(sizeof(InitIn) == 128 && offsetof(InitIn, options) == 72, "dsmInitExIn_t");
_Static_assert(sizeof(Filespace) == 544 && sizeof(Name) == 2308 && sizeof(Block) == 32, "small ones");
_Static_assert(sizeof(Attr) == 112 && offsetof(Attr, info) == 88, "ObjAttr");
_Static_assert(sizeof(Found) == 2996 && offsetof(Found, id) == 2412 && offsetof(Found, info) == 2704, "response");
_Static_assert(sizeof(Query) == 64 && sizeof(Part) == 20 && sizeof(Deletion) == 24, "queries");

enum { FREE, IDLE, TXN, SENDING, QUERY, GETTING, OBJECT };
enum { BY_LIBRARY, BY_CALLER, NOT_COMPRESSED };
enum { SESSIONS = 512, MOST = 16, PIECE = 300000 };
typedef struct { Name name; u16 length; char info[255], description[256], compressed; } Head;
typedef struct {
    int state, is_bound, reason, added, removed, listed, next, saw_epoch, is_partial;
    char folder[1024];
    uint64_t new_ids[MOST], old_ids[MOST], estimate, sent, left, id;
    FILE *file;
    Name wanted;
    struct dirent **names;
} Session;
static Session sessions[SESSIONS];
static int is_multithreaded;

static uint64_t value(S64 number) { return (uint64_t)number.hi << 32 | number.lo; }
static char *path(Session *s, const char *form, uint64_t id) {
    static __thread char names[2][1200], leaf[100];
    static __thread int turn;
    snprintf(leaf, sizeof leaf, form, id);
    snprintf(names[turn ^= 1], 1200, "%s/%s", s->folder, leaf);
    return names[turn];
}
static int has(Session *s, const char *flag) { return !access(path(s, flag, 0), F_OK); }
static rc violation(Session *s, const char *call, rc code) {
    FILE *log = fopen(path(s, "violations", 0), "a");
    fprintf(log, "%s %d\n", call, code);
    fclose(log);
    return code;
}
#define ENTER(needed) \
    if (!h || h >= SESSIONS || !sessions[h].state) return 2014; \
    Session *s = &sessions[h]; \
    if (has(s, "down") || has(s, "epoch") != s->saw_epoch) return -50; \
    if (s->state != (needed)) return violation(s, __func__, 2041)
#define REQUIRE(condition, code) if (!(condition)) return violation(s, __func__, code)

rc dsmSetUp(int multithreaded, void *environment) { is_multithreaded = multithreaded; return 0; }

rc dsmInitEx(u32 *handle, InitIn *in, u16 *out) {
    u32 h = 1;
    while (h < SESSIONS && !__sync_bool_compare_and_swap(&sessions[h].state, FREE, IDLE)) h++;
    if (h == SESSIONS) return 51;
    Session *s = &sessions[*handle = h];
    if (!in->options || sscanf(in->options, "-folder=%1000s", s->folder) != 1) return 400;
    REQUIRE(in->v == 5 && *out == 3 && in->api[0] == 2 && in->app[0] == 1 && in->delimiter == '/', 2065);
    REQUIRE(is_multithreaded, 2041);
    if (in->api[1] > 8) return 2064;
    if (in->password && strcmp(in->password, "s3cret-word")) return 137;
    s->saw_epoch = has(s, "epoch");
    return has(s, "down") ? -52 : 0;
}

static void forget(Session *s) {
    if (s->file) fclose(s->file);
    while (s->added) unlink(path(s, "new-%020lu", s->new_ids[--s->added]));
    while (s->listed) free(s->names[--s->listed]);
    free(s->names);
    s->file = NULL, s->names = NULL, s->removed = s->reason = s->is_bound = 0;
}

rc dsmTerminate(u32 h) {
    if (!h || h >= SESSIONS || !sessions[h].state) return 2014;
    forget(&sessions[h]);
    __sync_lock_release(&sessions[h].state);
    return 0;
}

rc dsmRCMsg(u32 h, rc code, char *text) { sprintf(text, "ANS0000E (RC%d) The stand-in says no\n", code); return 0; }

rc dsmRegisterFS(u32 h, Filespace *filespace) {
    ENTER(IDLE);
    REQUIRE(filespace->v == 1 && filespace->name[0] == '/' && filespace->type, 2016);
    if (has(s, "registered")) return 2062;
    fclose(fopen(path(s, "registered", 0), "w"));
    return 0;
}

rc dsmBeginTxn(u32 h) { ENTER(IDLE); s->state = TXN; return 0; }

rc dsmBindMC(u32 h, Name *name, int type, u16 *binding) {
    ENTER(TXN);
    REQUIRE(*binding == 1 && type == 3, 2022);
    s->is_bound = 1;
    return 0;
}

rc dsmSendObj(u32 h, int type, Description *description, Name *name, Attr *attr, Block *block) {
    static int counter;
    ENTER(TXN);
    REQUIRE(s->is_bound, 2301);
    REQUIRE(type == 3 && description->v == 1 && attr->v == 4 && attr->length <= 255 && s->added < MOST, 2065);
    REQUIRE(name->hl[0] == '/' && name->ll[0] == '/' && !strchr(name->ll + 1, '/') && name->type == 1, 2017);
    REQUIRE(!strpbrk(name->hl, "*?") && !strpbrk(name->ll, "*?"), 2050);
    if (!has(s, "registered")) return 2061;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t id = (now.tv_sec * 1000000UL + now.tv_nsec / 1000) << 8 | (__sync_fetch_and_add(&counter, 1) & 255);
    Head head = {*name, attr->length};
    memcpy(head.info, attr->info, attr->length);
    strncpy(head.description, description->text, 255);
    head.compressed = attr->packed ? BY_CALLER : has(s, "raw") ? NOT_COMPRESSED : BY_LIBRARY;
    s->file = fopen(path(s, "new-%020lu", s->new_ids[s->added++] = id), "w");
    fwrite(&head, sizeof head, 1, s->file);
    s->state = SENDING, s->is_bound = 0, s->sent = 0, s->estimate = value(attr->estimate);
    return 0;
}

rc dsmSendData(u32 h, Block *block) {
    ENTER(SENDING);
    REQUIRE(block->v == 3 && block->length && !s->reason, 2008);
    REQUIRE(s->estimate, 2107);
    if (s->sent && has(s, "cut")) return -50;
    block->bytes = block->length < PIECE ? block->length : PIECE;
    if (has(s, "full") || (s->sent += block->bytes) > s->estimate) return s->reason = 11, 157;
    fputc(block->buffer[0] ^ has(s, "garble"), s->file);
    fwrite(block->buffer + 1, 1, block->bytes - 1, s->file);
    return 0;
}

rc dsmEndSendObj(u32 h) { ENTER(SENDING); fclose(s->file); s->file = NULL, s->state = TXN; return 0; }

rc dsmDeleteObj(u32 h, int type, Deletion what) {
    ENTER(TXN);
    REQUIRE(type == 0 && what.archive.v == 1 && s->removed < MOST, 2065);
    s->old_ids[s->removed++] = value(what.archive.id);
    return 0;
}

rc dsmEndTxn(u32 h, uint8_t vote, u16 *reason) {
    ENTER(TXN);
    REQUIRE(vote == 1 || vote == 2, 2011);
    rc code = s->reason ? 2302 : 0;
    *reason = s->reason ? s->reason : vote == 2 ? 3 : has(s, "refuse") ? 11 : 0;
    for (int n = 0; !*reason && n < s->added; n++)
        rename(path(s, "new-%020lu", s->new_ids[n]), path(s, "object-%020lu", s->new_ids[n]));
    for (int n = 0; !*reason && n < s->removed; n++) unlink(path(s, "object-%020lu", s->old_ids[n]));
    forget(s);
    s->state = IDLE;
    return code;
}

rc dsmBeginQuery(u32 h, int type, Query *query) {
    ENTER(IDLE);
    REQUIRE(type == 0 && query->v == 1 && query->dates[1].year == 0xFFFF && query->dates[3].year == 0xFFFF, 2065);
    REQUIRE(!strcmp(query->description, "*"), 109);
    s->listed = scandir(s->folder, &s->names, NULL, alphasort);
    s->wanted = *query->name, s->next = 0, s->sent = 0, s->state = QUERY;
    return 0;
}

rc dsmGetNextQObj(u32 h, Block *block) {
    ENTER(QUERY);
    Found *found = (Found *)block->buffer;
    REQUIRE(block->v == 3 && found->v == 6 && block->length >= sizeof *found, 2210);
    for (block->bytes = 0; s->next < s->listed;) {
        uint64_t id;
        Head head;
        FILE *file;
        if (sscanf(s->names[s->next++]->d_name, "object-%lu", &id) != 1) continue;
        if (!(file = fopen(path(s, "object-%020lu", id), "r"))) continue;
        int is_read = fread(&head, sizeof head, 1, file);
        fclose(file);
        if (!is_read || strcmp(head.name.fs, s->wanted.fs)) continue;
        if (fnmatch(s->wanted.hl, head.name.hl, 0) || fnmatch(s->wanted.ll, head.name.ll, 0)) continue;
        found->name = head.name, found->id = (S64){id >> 32, id}, found->length = head.length;
        found->expires.year = has(s, "expiring") ? 2040 : 0xFFFF;
        found->flags[0] = head.compressed == NOT_COMPRESSED ? 2 : 1;
        strcpy(found->description, head.description);
        memcpy(found->info, head.info, sizeof head.info);
        block->bytes = sizeof *found, s->sent++;
        return s->next == s->listed ? 121 : 2200;
    }
    return s->sent ? 121 : 2;
}

rc dsmEndQuery(u32 h) { ENTER(QUERY); forget(s); s->state = IDLE; return 0; }

rc dsmBeginGetData(u32 h, int wait, int type, GetList *list) {
    ENTER(IDLE);
    REQUIRE(wait == 1 && type == 1 && list->count == 1, 2065);
    REQUIRE(list->parts ? list->v == 3 && list->parts->v == 1 : list->v == 2, 2065);
    Part part = list->parts ? *list->parts : (Part){0};
    s->id = value(*list->ids), s->sent = value(part.offset), s->state = GETTING;
    s->left = value(part.length) ?: UINT64_MAX, s->is_partial = value(part.offset) || value(part.length);
    return 0;
}

static rc fill(Session *s, Block *block) {
    uint64_t wanted = block->length < PIECE ? block->length : PIECE;
    block->bytes = fread(block->buffer, 1, wanted < s->left ? wanted : s->left, s->file);
    return (s->left -= block->bytes) && block->bytes == wanted ? 2200 : 121;
}

rc dsmGetObj(u32 h, S64 *id, Block *block) {
    ENTER(GETTING);
    REQUIRE(value(*id) == s->id && block->v == 3, 2063);
    if (!(s->file = fopen(path(s, "object-%020lu", s->id), "r"))) return 2063;
    if (has(s, "away")) return 14;
    Head head;
    REQUIRE(fread(&head, sizeof head, 1, s->file) && !(s->is_partial && head.compressed == BY_LIBRARY), 109);
    fseek(s->file, sizeof(Head) + s->sent, SEEK_SET);
    s->state = OBJECT;
    return fill(s, block);
}

rc dsmGetData(u32 h, Block *block) { ENTER(OBJECT); return has(s, "cut") ? -50 : fill(s, block); }
rc dsmEndGetObj(u32 h) { ENTER(OBJECT); forget(s); s->state = GETTING; return 0; }
rc dsmEndGetData(u32 h) { ENTER(GETTING); s->state = IDLE; return 0; }
