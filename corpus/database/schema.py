"""The database's schema, as a list of migrations."""

from datetime import UTC, datetime

APPLICATION_ID = 0x4C50465A  # "LPFZ"

# Script number n takes a database from format n to n + 1. A released script is never changed.
MIGRATIONS = (
    """
    create table campaigns (
        id integer primary key,
        started text not null,
        seed integer not null,
        version text not null,
        options text not null,
        seconds real not null default 0,
        programs integer not null default 0,
        ended text,
        uuid text not null unique default (lower(hex(randomblob(16))))
    );
    create table tallies (
        campaign_id integer not null references campaigns(id),
        target text not null,
        device text not null,
        cases integer not null,
        compiled integer not null,
        executed integer not null,
        steered integer not null,
        witnessed integer not null,
        excused integer not null,
        known_hits integer not null,
        outcomes text not null,
        unchecked_because text not null,
        elements integer not null,
        elements_checked integer not null,
        elements_pinned integer not null,
        primary key (campaign_id, target)
    );
    create table samples (
        campaign_id integer not null references campaigns(id),
        seconds real not null,
        programs integer not null,
        findings integer not null,
        known_hits integer not null,
        primary key (campaign_id, seconds)
    );
    create table coverage (
        campaign_id integer not null references campaigns(id),
        target text not null,
        op text not null,
        type text not null,
        result text not null check (result in ('passing', 'failing', 'unsupported', 'compiled')),
        cases integer not null,
        primary key (campaign_id, target, op, type, result)
    );
    create table findings (
        id integer primary key autoincrement,
        signature text not null unique,
        kind text not null,
        title text not null,
        ops text not null,
        types text not null,
        version text not null,
        status text not null default 'new',
        note text not null default '',
        url text not null default '',
        duplicate_of integer references findings(id),
        fixed_in text not null default '',
        first_bad text,
        first_fixed text,
        reduced integer not null,
        flaky integer not null,
        reduction_seconds real not null,
        campaign_id integer not null references campaigns(id),
        first_seen text not null,
        last_seen text not null
    );
    create table hits (
        finding_id integer not null references findings(id),
        target text not null,
        count integer not null,
        campaign_id integer not null references campaigns(id),
        primary key (finding_id, target, campaign_id)
    );
    create table history (
        id integer primary key,
        change integer not null,
        finding_id integer not null references findings(id),
        time text not null,
        cause text not null,
        before text not null,
        after text not null,
        undone integer not null default 0
    );
    create index history_by_finding on history (finding_id);
    create table rechecks (
        finding_id integer not null references findings(id),
        version text not null,
        time text not null,
        result text not null,
        detail text not null,
        primary key (finding_id, version)
    );
    create table cases (
        id integer primary key autoincrement,
        role text not null check (role in ('pending', 'original', 'reduced')),
        finding_id integer references findings(id),
        campaign_id integer not null references campaigns(id),
        target text not null,
        outcome text not null,
        document text not null
    );
    create index cases_by_finding on cases (finding_id, role);
    create table lessons (
        id integer primary key,
        signature text not null,
        scope text not null,
        document text not null,
        unique (signature, scope, document)
    );
    create table faults (
        id integer primary key,
        campaign_id integer not null references campaigns(id),
        seen text not null,
        traceback text not null,
        subject text not null,
        document text
    );

    -- A document is large. This index answers for the few parts of it that lists need.
    create index reduced_cases_in_brief on cases (
        finding_id,
        json_extract(document, '$.execution'),
        json_extract(document, '$.blame.op'),
        json_extract(document, '$.probes')
    ) where role = 'reduced';
    create index pending_cases on cases (campaign_id, outcome) where role = 'pending';
    create index findings_by_campaign on findings (campaign_id);
    create index findings_by_original on findings (duplicate_of);
    create index history_by_change on history (change);

    create view finding_list as
        select findings.id, kind, status, title,
            (select coalesce(sum(count), 0) from hits where hits.finding_id = findings.id) as hits,
            (select json_group_array(distinct target) from hits where hits.finding_id = findings.id) as targets,
            ops, types, version, json_extract(document, '$.execution') as execution,
            json_extract(document, '$.blame.op') as blamed_op, flaky, reduced, note, url, duplicate_of,
            findings.campaign_id, first_seen, last_seen
        from findings left join cases indexed by reduced_cases_in_brief
            on cases.finding_id = findings.id and role = 'reduced';
    create view finding_ops as
        select distinct findings.id as finding_id, value as op from findings, json_each(ops);
    create view finding_types as
        select findings.id as finding_id, value as type from findings, json_each(types);
    create view finding_releases as
        select id as finding_id, version as release from findings
        union select id, first_bad from findings where first_bad is not null
        union select finding_id, version from rechecks where result = 'same';
    create view finding_texts as
        select findings.id, title, note, url, signature, ops, types,
            json_extract(document, '$.source') as source,
            json_extract(document, '$.python') as python,
            json_extract(document, '$.log') as log
        from findings left join cases on cases.finding_id = findings.id and role = 'reduced';
    create view campaign_outcomes as
        select campaign_id, target, each.key as outcome, each.value as cases
        from tallies, json_each(outcomes) as each;

    create virtual table search using fts5 (title, note, details, program, log);
    -- A log is indexed up to its IR dump, in which nearly every word would be found.
    create view search_rows as
        select id, title, note, url || ' ' || signature || ' ' || ops || ' ' || types as details,
            source || python as program, substr(log, 1, min(8000, instr(log || 'IR Dump', 'IR Dump') - 1)) as log
        from finding_texts;
    create trigger search_new_finding after insert on findings begin
        insert into search (rowid, title, note, details, program, log) select * from search_rows where id = new.id;
    end;
    create trigger search_changed_finding after update of title, note, url, signature, ops, types on findings begin
        delete from search where rowid = old.id;
        insert into search (rowid, title, note, details, program, log) select * from search_rows where id = new.id;
    end;
    create trigger search_deleted_finding after delete on findings begin
        delete from search where rowid = old.id;
    end;
    create trigger search_new_case after insert on cases when new.role = 'reduced' begin
        delete from search where rowid = new.finding_id;
        insert into search (rowid, title, note, details, program, log)
            select * from search_rows where id = new.finding_id;
    end;
    """,
    """
    -- The rules that named the findings. No row means those of format 1.
    create table naming (version text not null);
    """,
    """
    create table swept (
        campaign_id integer not null references campaigns(id),
        target text not null,
        op text not null,
        types text not null,
        way text not null,
        outcome text not null,
        max_ulps integer,
        finding_id integer references findings(id),
        pending integer,
        primary key (target, op, types, campaign_id, way)
    );
    create index swept_by_pending on swept (pending) where pending is not null;
    """,
    """
    create table builds (
        build text primary key,
        version text not null,
        trivial integer not null,
        code_map blob not null
    );
    create table reached (
        campaign_id integer primary key references campaigns(id),
        build text not null references builds(build),
        blocks blob not null
    );
    create table reach_samples (
        campaign_id integer not null references campaigns(id),
        seconds real not null,
        blocks integer not null,
        primary key (campaign_id, seconds)
    );
    create table kept (document text not null unique, reward real not null);
    """,
    """
    -- From the reduced case. `cause` is the same for all findings with one cause, and `place` is where that is.
    alter table findings add column impact text not null default '';
    alter table findings add column harm real not null default 0;
    alter table findings add column cause text not null default '';
    alter table findings add column place text not null default '';
    create index findings_by_cause on findings (cause);
    """,
    """
    drop index reduced_cases_in_brief;
    create index reduced_cases_in_brief on cases (
        finding_id,
        json_extract(document, '$.execution'),
        json_extract(document, '$.blame.op'),
        json_extract(document, '$.probes'),
        json_extract(document, '$.answers')
    ) where role = 'reduced';
    create table summaries (case_id integer primary key, summary text not null);
    create trigger summary_changed_case after update of document on cases begin
        delete from summaries where case_id = old.id;
    end;
    create trigger summary_deleted_case after delete on cases begin
        delete from summaries where case_id = old.id;
    end;
    create table checks (
        id integer primary key,
        uuid text not null unique,
        time text not null,
        file text not null,
        target text not null,
        outcome text not null
    );
    create table checked_dispatches (
        uuid text not null references checks(uuid),
        position integer not null,
        name text not null,
        line integer,
        outcome text not null,
        remark text not null,
        layer text not null,
        overflow text,
        limits text not null,
        finding_id integer references findings(id),
        primary key (uuid, position)
    );
    """,
)
FORMAT_VERSION = len(MIGRATIONS)


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
