-- The runs of commit numbers that pulls have moved off the branch, oldest first. Other commits have
-- taken those numbers since, so a follower that resumes from one of them may have missed some.
-- This is about one database's past, and so is in no export or backup.
ALTER TABLE everwas.branches ADD set_aside int8range[] NOT NULL DEFAULT '{}';
