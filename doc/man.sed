# Pictures go, headings go up a level, and a link to another page names its man page.
/^!\[/d
s/^#(#+ )/\1/
s/\[([^]]*)\]\(cli\.md[^)]*\)/\1 (**abx**(1))/g
s/\[([^]]*)\]\(([a-z0-9-]+)\.md[^)]*\)/\1 (**abx-\2**(7))/g
s/\[([^]]*)\]\([#.a-z][^):]*\)/\1/g
